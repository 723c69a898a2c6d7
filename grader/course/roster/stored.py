"""The lists that a course keeps: its roster, and for each lesson the files that were given for that lesson alone."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from grader.course.roster.people import Person, Roster, read_roster, roster_of
from grader.course.roster.table_file import Rows
from grader.course.store.files import read_list, write_file, write_json
from grader.course.store.folder import Course

_TEXT, _WORKBOOK = "roster.csv", "roster.xlsx"


@dataclass
class LessonList:
    # The command that it was given to: "roster" or "export".
    given_to: str
    file: str
    # When it was first given, in ISO form.
    since: str
    rows: Rows

    def people(self) -> list[Person]:
        return [replace(person, listed_since=self.since) for person in roster_of(Path(self.file), self.rows).people]


def read_roster_of(course: Course) -> Roster | None:
    return next((read_roster(path) for name in (_TEXT, _WORKBOOK) if (path := course.root / name).exists()), None)


def keep_roster(course: Course, roster: Roster) -> None:
    """Put a roster into the course, in place of any earlier one: a workbook as it was given, or text as UTF-8."""
    with course.opened():
        # With the mark by which Excel, too, knows UTF-8.
        data = roster.decoded.text.encode("utf-8-sig") if roster.decoded else roster.path.read_bytes()
        write_file(course.root / (_TEXT if roster.decoded else _WORKBOOK), data)
        (course.root / (_WORKBOOK if roster.decoded else _TEXT)).unlink(missing_ok=True)


def lists_of(course: Course, lesson: str) -> list[LessonList]:
    """Return a lesson's own lists, the latest last."""
    return read_list(course.root / "lists" / f"{lesson}.json", LessonList)


def _narrow(earlier: LessonList, roster: Roster) -> bool:
    """Leave in an earlier export's file those whom the new one lacks, such as another section. Say if any are left."""
    listed = {person.ids[:1] or person.name for person in roster.people}
    rest = [list(person.row) for person in earlier.people() if (person.ids[:1] or person.name) not in listed]
    earlier.rows = [earlier.rows[0], *rest]
    return earlier.given_to == "export" and bool(rest)


def keep_for_lessons(course: Course, roster: Roster, lessons: Iterable[str], given_to: str) -> None:
    rows = [roster.header, *(list(person.row) for person in roster.people)]
    with course.opened():
        for lesson in lessons:
            kept = lists_of(course, lesson)
            since = next((each.since for each in kept if each.rows == rows), datetime.now(UTC).isoformat())
            kept = [each for each in kept if each.given_to != given_to or _narrow(each, roster)]
            new = LessonList(given_to, roster.path.name, since, rows)
            write_json(course.root / "lists" / f"{lesson}.json", list(map(asdict, [*kept, new])))
