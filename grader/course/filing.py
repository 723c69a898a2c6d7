"""Putting a hand-in and its outcome into the course, beside whatever earlier runs left there."""

import json
from collections.abc import Iterator
from dataclasses import replace

from nbgrader.api import Gradebook

from grader.checking.notebook_file import read_limited
from grader.course.engine import Graded, Task, run_digest
from grader.course.files import write_file
from grader.course.folder import Course
from grader.course.gradebook import find_submission, save_scores
from grader.course.notes import doubt
from grader.course.records import Arrival, Record
from grader.isolation.worker import Setup


def up_to_date(course: Course, gradebook: Gradebook, setup: Setup, task: Task) -> Record | None:
    """Return the record of this very file, if grading it again would change nothing."""
    record = Record.read(course.record_path(task.student, task.lesson))
    if record is None or record.checks_digest != course.checks_digest(task.lesson):
        return None
    if record.run_digest != run_digest(setup, read_limited(task.path)):
        return None
    copy = course.notebook_path("autograded", task.student, task.lesson)
    return record if copy.exists() and find_submission(gradebook, task.student, task.lesson) else None


def stored_task(course: Course, student: str, lesson: str) -> Task:
    """Return the task of grading again the file that the course keeps."""
    path = course.notebook_path("submitted", student, lesson)
    record = Record.read(course.record_path(student, lesson))
    return Task(student, lesson, path, record.arrival if record else Arrival(path.relative_to(course.root).as_posix()))


def file_result(course: Course, gradebook: Gradebook, graded: Graded) -> list[str]:
    """Store a result. Return what an instructor should know of it, beyond its repairs."""
    record = graded.record
    earlier = Record.read(course.record_path(record.student, record.lesson))
    submitted = course.notebook_path("submitted", record.student, record.lesson)
    kept = submitted.read_bytes() if submitted.exists() else None
    notes = []
    if failure := record.failure:
        if earlier and kept is not None:
            notes.append("the score of this student's earlier hand-in is kept")
            if graded.path != submitted:
                record.arrival = _outlived(earlier.arrival, record.arrival, failure.message)
            record.language, record.checks_digest = earlier.language, earlier.checks_digest
    else:
        if kept == graded.data:
            # Downloaded again, the same file must not become late.
            record.arrival = earlier.arrival if earlier else record.arrival
        else:
            if kept is not None:
                aside = course.set_aside(record.student, record.lesson, kept)
                notes = [*_changes(earlier, record), f"replaces an earlier hand-in, kept as {aside}"]
                record.arrival = replace(record.arrival, doubts=[*record.arrival.doubts, *notes[:-1]])
            if earlier:
                # First, so that an interruption cannot leave the new file with the old one's time.
                replace(earlier, arrival=record.arrival, run_digest="").write(
                    course.record_path(record.student, record.lesson)
                )
            write_file(submitted, graded.data)
        write_file(course.notebook_path("autograded", record.student, record.lesson), json.dumps(graded.notebook))
    store(course, gradebook, record)
    return notes


def store(course: Course, gradebook: Gradebook, record: Record) -> None:
    """Write the gradebook, then the record that vouches for it. Cut short anywhere, it is done again next time."""
    path = course.record_path(record.student, record.lesson)
    if earlier := Record.read(path):
        # Voided, not removed: it alone knows when the hand-in arrived.
        earlier.run_digest = earlier.checks_digest = ""
        earlier.write(path)
    save_scores(gradebook, course.assignments[record.lesson], record)
    record.write(path)


def _outlived(earlier: Arrival, failed: Arrival, cause: str) -> Arrival:
    """Return the arrival of a hand-in that goes on counting, since the next one could not be graded."""
    note = doubt(f"{failed.file} came later and was not graded, so the earlier hand-in counts: {cause}")
    return replace(earlier, doubts=list(dict.fromkeys([*earlier.doubts, note])))


def _changes(earlier: Record | None, record: Record) -> Iterator[str]:
    """Yield what an instructor should look at before the new result takes the place of the old."""
    for name, old in earlier.outcomes.items() if earlier else ():
        new = record.outcomes.get(name, old)
        if old.status == "passed" and new.status != "passed":
            yield doubt(f"{name} passed before, and does not now")
        elif old.status == "manual" and new.message != old.message:
            yield doubt(f"the written answer {name} has changed, and any mark for the old text is kept")
