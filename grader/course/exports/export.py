"""Writing a course's grades to a file for a spreadsheet or an LMS."""

from collections.abc import Callable, Sequence
from pathlib import Path

from grader.course.exports.brightspace import BrightspaceGradebook
from grader.course.exports.canvas import CanvasGradebook
from grader.course.exports.grades import Grades
from grader.course.exports.moodle import MoodleWorksheet
from grader.course.exports.table import table_rows
from grader.course.reports.follow_up import warnings
from grader.course.reports.publish import refresh
from grader.course.reports.terminal import checks
from grader.course.roster.people import Roster, read_roster
from grader.course.roster.stored import keep_for_lessons, read_roster_of
from grader.course.store.files import write_table
from grader.course.store.folder import Course
from grader.errors import GraderError

_Sheet = CanvasGradebook | MoodleWorksheet | BrightspaceGradebook
_SHEETS: dict[str, Callable[[Roster, Sequence[str], str | None], _Sheet]] = {
    "canvas": CanvasGradebook,
    "moodle": MoodleWorksheet,
    "brightspace": BrightspaceGradebook,
}


def export(
    course: Course,
    out: Path,
    form: str,
    lessons: Sequence[str] = (),
    gradebook: Path | None = None,
    column: str | None = None,
    partial: bool = False,
    encoding: str | None = None,
    anyway: bool = False,
) -> list[str]:
    """Write the file, and return notes on what it leaves out."""
    with course.opened() as stored:
        graded = sorted({lesson for _, lesson in stored.handed_in() if lesson in course.assignments})
        roster, lessons = read_roster_of(course), lessons or graded
        listed = read_roster(gradebook, encoding) if gradebook else roster if form in _SHEETS else None
        kept = [course.scores, course.handins, *(each.path for each in (listed, roster) if each)]
        if out.resolve() in [path.resolve() for path in kept]:
            raise GraderError(f"{out} would be overwritten: choose another name for the export.")
        if idle := [lesson for lesson in lessons or ["any lesson"] if lesson not in graded]:
            raise GraderError(f"Nothing has been graded for {idle[0]} yet.")
        if form in _SHEETS and listed is None:
            raise GraderError(f"The {form} format needs --gradebook, the file downloaded from {form.title()}.")
        sheet = _SHEETS[form](listed, lessons, column) if listed and form in _SHEETS else None
        # Its ids, groups and times decide grades, so the report and the feedback must have them too.
        if listed and (gradebook or form == "moodle"):
            keep_for_lessons(course, listed, lessons, "export")
        results = refresh(course)
    if outdated := [lesson for lesson in results.outdated() if lesson in lessons]:
        raise GraderError(
            f"The checks or points have changed since {outdated[0]} was graded: run `grader regrade` first."
        )
    grades = Grades(results, listed, lessons, partial, anyway)
    header, *rows = sheet.rows(grades) if sheet else table_rows(grades)
    write_table(out, list(map(str, header)), rows, mark=True)
    notes = list(grades.counts())
    if isinstance(sheet, CanvasGradebook | BrightspaceGradebook) and listed:
        for lesson, place in sheet.places.items():
            notes.append(f"{lesson} goes into {'a new column' if place is None else repr(listed.header[place])}.")
    notes += checks(
        [*warnings(results), *grades.problems(), *(listed.encoding_note() if listed and not encoding else [])]
    )
    if any(doubt.lesson in ("", *lessons) for doubt in results.doubts) and not anyway:
        notes.append(
            "`grader doubts` shows how to settle these. With --anyway, doubtful grades are exported as they are."
        )
    return notes
