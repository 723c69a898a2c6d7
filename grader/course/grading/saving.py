"""Putting a hand-in and its record into the course, beside whatever earlier runs left there."""

import json
from dataclasses import replace

from grader.checking.extract.notebook_file import read_limited
from grader.course.grading.task import Copies, Task, run_digest
from grader.course.store.arrival import Ungraded
from grader.course.store.files import write_file
from grader.course.store.folder import Course
from grader.course.store.gradebook import Gradebook
from grader.course.store.history import History, digest_of
from grader.course.store.mistake_rules import apply_rules
from grader.course.store.records import Record
from grader.isolation.worker import Setup


def up_to_date(course: Course, gradebook: Gradebook, setup: Setup, task: Task) -> Record | None:
    """Return the record of this very file, if grading it again would change nothing."""
    record = Record.read(course.record_path(task.student, task.lesson))
    if record is None or course.is_outdated(record):
        return None
    if record.run_digest != run_digest(setup, read_limited(task.path)):
        return None
    copy = course.notebook_path("autograded", task.student, task.lesson)
    return record if copy.exists() and gradebook.has(task.student, task.lesson) else None


def save_arrival(course: Course, task: Task, record: Record) -> None:
    """Store what is new about a file that needs no grading, such as a rival that has come or gone."""
    before = record.arrival, record.later, len(record.history.versions)
    record.arrival, record.later = task.arrival, _still_ungraded(record, task, record.history.counting)
    _keep_rivals(course, task, record.history)
    if record.history.counting:
        record.history.note(record.history.counting, task.arrival)
    if (record.arrival, record.later, len(record.history.versions)) != before:
        record.write(course.record_path(*record.key))


def save_result(course: Course, gradebook: Gradebook, task: Task, record: Record, copies: Copies | None) -> None:
    """Write the files, the gradebook, and last the record that vouches for them. Cut short, it is all done again."""
    with course.saving:
        _save_result(course, gradebook, task, record, copies)


def _save_result(course: Course, gradebook: Gradebook, task: Task, record: Record, copies: Copies | None) -> None:
    path, submitted = course.record_path(*record.key), course.notebook_path("submitted", *record.key)
    earlier = Record.read(path)
    if copies is None:
        record = _failed(earlier, task, record) if earlier and not earlier.failure else record
        record.history = earlier.history if earlier else record.history
    else:
        digest, history = digest_of(copies.submitted), earlier.history if earlier else History()
        _keep_rivals(course, task, history)
        history.note(digest, task.arrival)
        history.note_marks(gradebook.marks(*record.key))
        if earlier:
            record.later = _still_ungraded(earlier, task, digest)
            replace(earlier, run_digest="", checks_digest="").write(path)
        if (kept := submitted.read_bytes() if submitted.exists() else None) != copies.submitted:
            if kept is not None:
                course.set_aside(*record.key, kept)
            write_file(submitted, copies.submitted)
        write_file(course.notebook_path("autograded", *record.key), json.dumps(copies.marked))
        history.count(digest, task.arrival, record.answers(digest, course.assignments[record.lesson].points))
        record.history = history
    if not record.later or copies:
        gradebook.save_scores(course.assignments[record.lesson], record)
    else:
        gradebook.flag(*record.key)
    if copies:
        with gradebook.transaction():
            apply_rules(gradebook, course.assignments[record.lesson], record)
    record.write(path)


def _failed(earlier: Record, task: Task, failed: Record) -> Record:
    """Return the record of a hand-in that goes on counting, since the next one could not be graded."""
    assert failed.failure
    status, digest = failed.failure.status, ""
    if status == "error":
        digest = digest_of(read_limited(task.path))
    # Without its digest, the next run tries the stored file again.
    run = "" if digest == earlier.history.counting else earlier.run_digest
    return replace(earlier, later=Ungraded(status, failed.failure.message, task.arrival, digest), run_digest=run)


def _still_ungraded(earlier: Record, task: Task, digest: str) -> Ungraded | None:
    """A file that could not be graded is forgotten only when it is graded, fixed in place, or followed by a new one."""
    if (
        not (later := earlier.later)
        or later.digest == digest
        or task.found_at == (later.arrival.source, later.arrival.file)
    ):
        return None
    version = earlier.history.version(digest)
    is_new = version is None or version.done is None
    return None if is_new and not task.arrival.order < later.arrival.order else later


def _keep_rivals(course: Course, task: Task, history: History) -> None:
    for rival in task.rivals:
        if not history.version(digest := digest_of(data := read_limited(rival.path))):
            course.set_aside(task.student, task.lesson, data)
            history.note(digest, rival.arrival)
