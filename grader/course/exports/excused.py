"""Who is excused from a lesson. Only an LMS's gradebook says so."""

from dataclasses import asdict, dataclass
from pathlib import Path

from grader.course.lms.worksheet import Worksheet
from grader.course.reports.class_results import ClassResults
from grader.course.roster.people import Person, plain
from grader.course.store.files import read_list, write_json
from grader.course.store.folder import Course

_WORDS = {"ex", "excused", "exempt", "exempted", "entschuldigt", "befreit", "免除"}


@dataclass(frozen=True)
class _Column:
    lesson: str
    heading: str


def means_excused(cell: str) -> bool:
    return plain(cell) in _WORDS


def keep_column(course: Course, lesson: str, heading: str) -> None:
    """Remember which column an export filled, since its heading need not name the lesson."""
    others = [column for column in read_list(_path(course), _Column) if column.lesson != lesson]
    write_json(_path(course), list(map(asdict, [*others, _Column(lesson, heading)])))


def excused_from(results: ClassResults, lesson: str) -> set[Person]:
    """Look in the roster and in the lesson's own lists. The latest that has the person's grade counts."""
    filled = [column.heading for column in read_list(_path(results.course), _Column) if column.lesson == lesson]
    roster, says = results.roster, dict[tuple[str, ...], bool]()
    # A roster that is a worksheet may be another assignment's.
    tables = [(roster.header, [person.row for person in roster.people], False)] if roster else []
    tables += [(each.rows[0], [*each.rows[1:]], True) for each in results.lists[lesson]]
    for header, rows, is_the_lessons in tables:
        places = [place for place, heading in enumerate(header) if heading in filled]
        places = places or [place for place, heading in enumerate(header) if plain(lesson) in plain(heading)]
        if is_the_lessons and (worksheet := Worksheet.of(header, rows)):
            places = [worksheet.grade]
        if len(places) == 1:
            says |= {tuple(row): means_excused(row[places[0]]) for row in rows}
    people = results.matching[lesson].directory.people
    found = {person: [says[row] for p in person.as_listed if (row := tuple(p.row)) in says] for person in people}
    return {person for person, each in found.items() if each and each[-1]}


def _path(course: Course) -> Path:
    return course.root / "lists" / "columns.json"
