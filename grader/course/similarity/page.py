"""The page that shows each finding's answers side by side."""

from collections.abc import Callable, Sequence
from urllib.parse import quote

from grader.course.reports.class_results import ClassResults
from grader.course.similarity.answers import Author
from grader.course.similarity.findings import Similarity, find_similar
from grader.course.similarity.reasons import exhibits_of, notes, strength
from grader.course.templating import render


def similarity_page(
    results: ClassResults, lessons: Sequence[str] = (), link: Callable[[str], str] | None = None
) -> str:
    """Compare the hand-ins of `lessons`, or of all, and return the HTML. It takes no lock and writes nothing.

    `link` gives the address for a record's `student`. By default it is their feedback, seen from the course folder.
    """
    return page_of(results, find_similar(results, lessons), link)


def page_of(results: ClassResults, found: Similarity, link: Callable[[str], str] | None = None) -> str:
    def address(author: Author) -> str:
        if link:
            return link(author.record.student)
        return quote(results.course.feedback_path(*author.record.key).relative_to(results.course.root).as_posix())

    values = {"notes": list(notes(found)), "address": address, "exhibits_of": exhibits_of, "strength": strength}
    return render(
        "similar.html", language="en", course=results.course.root.name, found=found, is_served=bool(link), **values
    )
