"""Grades in the form that Canvas's gradebook imports. Other assignments are left out, and so stay as they are."""

import re
from collections.abc import Iterator, Sequence

from grader.course.exports.columns import mark_in, maximum, places_of
from grader.course.exports.grades import Grades
from grader.course.lms.numbers import write_number
from grader.course.roster.people import Roster, plain
from grader.course.store.files import kept_cell
from grader.errors import GraderError

_IDENTITY = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section")
_ASSIGNMENT = re.compile(r"(.*?)\s*\(\d+\)")


class CanvasGradebook:
    def __init__(self, gradebook: Roster, lessons: Sequence[str], column: str | None) -> None:
        header, headings = gradebook.header, list(map(plain, gradebook.header))
        if "id" not in headings or "section" not in headings:
            raise GraderError(f"{gradebook.path} lacks the columns ID and Section: export the gradebook from Canvas.")
        self._identity = [headings.index(plain(name)) if plain(name) in headings else None for name in _IDENTITY]
        titles = {place: found[1] for place, heading in enumerate(header) if (found := _ASSIGNMENT.fullmatch(heading))}
        self.places = places_of(gradebook, titles, lessons, column)
        self._mark = mark_in(gradebook, range(min(titles, default=0), len(header)))
        # "Points Possible", in the teacher's language, is the first row that has a label but no id.
        label, number = self._identity[0] or 0, headings.index("id")
        rows = (row for row in gradebook.other_rows if row[label] and not row[number])
        self._possible, self._header = next(rows, [""] * len(header)), header
        self._maxima = {
            lesson: maximum(gradebook, repr(header[place]), self._possible[place], self._mark)
            for lesson, place in self.places.items()
            if place is not None
        }

    def rows(self, grades: Grades) -> Iterator[list[object]]:
        """Yield the heading, then the rows."""
        places, mark = self.places.items(), self._mark
        maxima = {lesson: self._maxima.get(lesson) or grades.max_points(lesson) for lesson in self.places}
        yield [*_IDENTITY, *(lesson if place is None else self._header[place] for lesson, place in places)]
        possible = [write_number(maxima[name], mark) if n is None else self._possible[n] for name, n in places]
        yield ["Points Possible", *[""] * (len(_IDENTITY) - 1), *possible]
        for person in grades.people:
            cells = {
                place: "" if place is None else person.row[place] for place in (*self._identity, *self.places.values())
            }
            own = [grades.cell(person, lesson, cells[place], maxima[lesson], mark) for lesson, place in places]
            yield [person.name, *(kept_cell(cells[place]) for place in self._identity[1:]), *own]
