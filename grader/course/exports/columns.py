"""Finding a lesson's column in an LMS's gradebook, and its maximum."""

from collections.abc import Mapping, Sequence

from grader.course.lms.numbers import decimal_mark, read_number
from grader.course.roster.people import Roster, plain
from grader.errors import GraderError


def only_lesson(lessons: Sequence[str], why: str) -> str:
    if len(lessons) != 1:
        raise GraderError(f"{why}: choose one of {', '.join(lessons)} with --lessons.")
    return lessons[0]


def places_of(
    gradebook: Roster, titles: Mapping[int, str], lessons: Sequence[str], column: str | None
) -> dict[str, int | None]:
    """Return each lesson's column among the assignments' `titles`, or None if the LMS is to make one."""
    if column:
        only_lesson(lessons, "--column names one assignment")
    found: dict[str, int | None] = {}
    for lesson in lessons:
        if column:
            places = [n for n, title in titles.items() if plain(column) in (plain(title), plain(gradebook.header[n]))]
        else:
            places = [n for n, title in titles.items() if plain(lesson) in plain(title)]
        if len(places) > 1 or (column and not places) or (places and places[0] in found.values()):
            choices = ", ".join(repr(gradebook.header[n]) for n in places or titles) or "none"
            raise GraderError(f"Give --column one assignment for {lesson}. {gradebook.path} has: {choices}.")
        found[lesson] = places[0] if places else None
    return found


def mark_in(gradebook: Roster, places: Sequence[int]) -> str:
    """Return the decimal mark of the numbers in these columns."""
    rows = [*gradebook.other_rows, *(person.row for person in gradebook.people[:200])]
    return decimal_mark(row[place] for row in rows for place in places)


def maximum(gradebook: Roster, what: str, cell: str, mark: str) -> float:
    if not (points := read_number(cell, mark)) or points < 0:
        shown = f"is {cell!r}" if cell else "is missing"
        raise GraderError(
            f"In {gradebook.path}, the maximum of {what} {shown}, so grades cannot be scaled to it. "
            "It must be a number above 0, such as 1000 or 12.50."
        )
    return points
