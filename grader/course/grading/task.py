"""A file to grade, and what is kept of it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from grader.course.store.arrival import Arrival
from grader.course.store.folder import Course
from grader.course.store.history import digest_of
from grader.course.store.records import Record, Score
from grader.isolation.worker import Setup


@dataclass(frozen=True)
class Task:
    student: str
    lesson: str
    path: Path
    arrival: Arrival
    # The student's other files for the lesson, which are kept so that a person can choose one of them.
    rivals: tuple["Task", ...] = ()
    # The download that it is in this time, and its name there. None for a stored file.
    found_at: tuple[str, str] | None = None


class Copies(NamedTuple):
    """The file itself, and the notebook that a marker sees."""

    submitted: bytes
    marked: dict[str, Any]


def stored_task(course: Course, student: str, lesson: str) -> Task:
    """Return the task of grading again the file that the course keeps."""
    path = course.notebook_path("submitted", student, lesson)
    record = Record.read(course.record_path(student, lesson))
    if record is None:
        return Task(student, lesson, path, Arrival(path.relative_to(course.root).as_posix()))
    # A killed run may have left the next file here, and not yet its results.
    version = record.history.version(digest_of(path.read_bytes())) if path.is_file() else None
    return Task(student, lesson, path, version.arrival if version else record.arrival)


def run_digest(setup: Setup, data: bytes) -> str:
    return hashlib.sha256(f"{setup.device}{setup.rules}".encode() + data).hexdigest()


def not_graded(course: Course, task: Task, status: str, cause: str) -> Record:
    scores = [Score(name, status, message=cause) for name in course.assignments[task.lesson].points]
    return Record(task.student, task.lesson, task.arrival, scores, checks_digest=course.checks_digest(task.lesson))
