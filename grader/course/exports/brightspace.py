"""Grades in the form that Brightspace (D2L) imports. Other items are left out, and so stay as they are."""

import re
from collections.abc import Iterator, Sequence

from grader.course.exports.columns import mark_in, maximum, places_of
from grader.course.exports.grades import Grades
from grader.course.lms.numbers import decimal_mark, write_number
from grader.course.roster.people import Roster, plain
from grader.course.store.files import kept_cell
from grader.errors import GraderError

_ITEM = re.compile(r"(.*?)\s*Points Grade\s*(<.*>)?", re.IGNORECASE)
_MAXIMUM = re.compile(r"MaxPoints:\s*([^\s>]*(\s\d{3}[^\s>]*)?)", re.IGNORECASE)


class BrightspaceGradebook:
    def __init__(self, gradebook: Roster, lessons: Sequence[str], column: str | None) -> None:
        header = self._header = gradebook.header
        self._keys = [place for place, heading in enumerate(header) if plain(heading) in ("orgdefinedid", "username")]
        if not self._keys:
            raise GraderError(
                f"{gradebook.path} has no column OrgDefinedId or Username: export the grades from Brightspace."
            )
        titles = {place: found[1] for place, heading in enumerate(header) if (found := _ITEM.fullmatch(heading))}
        self.places = places_of(gradebook, titles, lessons, column)
        stated = {place: found[1] if (found := _MAXIMUM.search(header[place])) else "" for place in titles}
        self._mark = mark_in(gradebook, list(titles)) or decimal_mark(stated.values())
        self._maxima = {
            lesson: maximum(gradebook, repr(titles[place]), stated[place], self._mark)
            for lesson, place in self.places.items()
            if place is not None
        }

    def rows(self, grades: Grades) -> Iterator[list[object]]:
        """Yield the heading, then the rows."""
        places, mark = self.places.items(), self._mark
        maxima = {lesson: self._maxima.get(lesson) or grades.max_points(lesson) for lesson in self.places}
        new = {
            name: f"{name} Points Grade <Numeric MaxPoints:{write_number(most, mark)}>" for name, most in maxima.items()
        }
        items = [new[lesson] if place is None else self._header[place] for lesson, place in places]
        yield [*(self._header[place] for place in self._keys), *items, "End-of-Line Indicator"]
        for person in grades.people:
            own = [
                grades.cell(person, name, "" if n is None else person.row[n], maxima[name], mark) for name, n in places
            ]
            yield [*(kept_cell(person.row[place]) for place in self._keys), *own, "#"]
