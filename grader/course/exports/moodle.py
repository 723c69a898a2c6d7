"""Moodle's offline grading worksheet, filled in."""

import html
from collections.abc import Iterator, Sequence

from grader.course.exports.columns import mark_in, maximum, only_lesson
from grader.course.exports.grades import Grades
from grader.course.lms.numbers import write_number
from grader.course.lms.worksheet import Worksheet
from grader.course.roster.people import Roster
from grader.course.store.files import kept_cell
from grader.course.store.records import Record
from grader.errors import GraderError


class MoodleWorksheet:
    def __init__(self, worksheet: Roster, lessons: Sequence[str], _column: str | None) -> None:
        self._lesson, self._header = only_lesson(lessons, "A worksheet is for one assignment"), worksheet.header
        if not (columns := Worksheet.of(worksheet.header, [person.row for person in worksheet.people])):
            raise GraderError(
                f"{worksheet.path} is not Moodle's worksheet for an assignment graded in points. "
                'Get it with "Download grading worksheet".'
            )
        self._columns, self._mark = columns, mark_in(worksheet, [columns.maximum, columns.grade])
        cells = {person.row[columns.maximum] for person in worksheet.people if person.participant}
        self._maxima = {cell: maximum(worksheet, "the assignment", cell, self._mark) for cell in cells}

    def rows(self, grades: Grades) -> Iterator[list[object]]:
        """Yield the heading, then the rows."""
        lesson, columns = self._lesson, self._columns
        yield list(self._header)
        for person in (person for person in grades.people if person.participant):
            row: list[object] = list(map(kept_cell, person.row))
            most, record = self._maxima[person.row[columns.maximum]], grades.record(person, lesson)
            excused = grades.is_excused(person, lesson, person.row[columns.grade])
            if record and not excused and (points := grades.points(person, lesson, most)) is not None:
                # Moodle refuses a grade above the maximum, even with extra credit.
                row[columns.grade] = write_number(min(points, most), self._mark, trim=False)
                if columns.comments:
                    lines = (html.escape(line).replace("\n", "<br>") for line in _comments(record))
                    row[columns.comments] = "<br>".join(lines)
            yield row


def _comments(record: Record) -> Iterator[str]:
    for score in record.scores:
        # A list of rubric items begins on a line of its own.
        gap = "\n" if score.comment.startswith("- ") else " "
        yield f"{score.name}: {score.points or 0:g}/{score.max_points:g}{gap}{score.comment}".strip()
    if record.penalty:
        yield f"late_penalty: -{record.penalty:g}"
    if record.adjustment:
        yield f"adjustment: {record.adjustment:+g}"
