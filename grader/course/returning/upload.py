"""Writing the feedback of a whole class as one zip."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from grader.course.exports.columns import only_lesson
from grader.course.exports.holding import graded_lessons, refuse_outdated
from grader.course.reports.follow_up import warnings
from grader.course.reports.publish import refresh
from grader.course.reports.terminal import checks
from grader.course.reports.timestamps import arrivals_of
from grader.course.returning.brightspace import brightspace_files
from grader.course.returning.canvas import canvas_files
from grader.course.returning.folders import folder_files
from grader.course.returning.moodle import moodle_files
from grader.course.returning.outbox import Outbox
from grader.course.store.files import replacing
from grader.course.store.folder import Course
from grader.errors import GraderError

_FORMATS: dict[str, tuple[Callable[[Outbox], Iterator[tuple[str, bytes]]], str]] = {
    "folders": (folder_files, "It holds everybody's marks: give each student their own folder only."),
    "moodle": (moodle_files, 'In the assignment, choose "Upload multiple feedback files in a zip".'),
    "canvas": (canvas_files, 'In the assignment, choose "Re-Upload Submissions".'),
    "brightspace": (brightspace_files, 'In the assignment, choose "Add Feedback Files".'),
}
# By this a zip of feedback, which may be written again, is told from any other.
_COMMENT = b"Written by grader feedback."


def outboxes(
    course: Course,
    lessons: Sequence[str],
    partial: bool = False,
    anyway: bool = False,
    is_wanted: Callable[[str], bool] = bool,
) -> list[Outbox]:
    """Bring the course up to date, and sort the hand-ins of these lessons, or else of all."""
    with course.opened() as gradebook:
        lessons, results = graded_lessons(course, gradebook, lessons), refresh(course)
    refuse_outdated(results, lessons)
    return [Outbox(results, lesson, partial, anyway, is_wanted) for lesson in lessons]


def advice(boxes: Sequence[Outbox]) -> Iterator[str]:
    yield from checks(warnings(boxes[0].results))
    if any(box.held for box in boxes):
        yield (
            "Settle doubts with `grader doubts`, and mark with `grader mark`. Or return them as they are: "
            "`grader feedback` takes --anyway for doubts, and --partial for unmarked answers."
        )


def write_upload(
    course: Course, out: Path, form: str, lessons: Sequence[str] = (), partial: bool = False, anyway: bool = False
) -> list[str]:
    """Write the zip, and return notes on what it leaves out."""
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise GraderError(f"{out} must be a file whose name ends in .zip.")
    (files_of, next_step), notes, total = _FORMATS[form], list[str](), 0
    # The notebooks must not change between being marked and being packed.
    with course.locked():
        boxes = outboxes(course, lessons, partial, anyway)
        if form != "folders":
            only_lesson([box.lesson for box in boxes], f"A zip for {form.title()} is for one assignment")
        downloads = {arrival.source for record in boxes[0].results.records for arrival in arrivals_of(record)}
        if out.exists() and (str(out.resolve()) in downloads or _is_another_zip(out)):
            raise GraderError(f"{out} is not a zip of feedback, and would be overwritten: choose another name.")
        with replacing(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.comment = _COMMENT
            for box in boxes:
                for name, content in files_of(box):
                    archive.writestr(name, content)
                notes += box.notes(len(archive.filelist) - total)
                total = len(archive.filelist)
    return [*notes, *advice(boxes), f"Wrote {out}. {next_step if total else 'It is empty.'}"]


def _is_another_zip(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment != _COMMENT
    return False
