"""Grading one hand-in: extract the answers, observe them in a worker, and judge them here."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grader.checking.examiner import Examiner, Verdict
from grader.checking.notebook_file import NotANotebook, parse_cells, read_limited
from grader.course.folder import Course
from grader.course.handin import HandIn
from grader.course.marked_copy import marked_copy
from grader.course.records import Arrival, Outcome, Record
from grader.isolation.worker import Setup, Worker
from grader.language import speaking

UNPROTECTED = (
    "No sandbox: {why}. Answers run with your rights: they could read or change the solutions, the gradebook, "
    "other hand-ins and your files, use the network, and leave processes running."
)
_MAX_CODE = 20_000


@dataclass(frozen=True)
class Task:
    """A file to grade."""

    student: str
    lesson: str
    path: Path
    arrival: Arrival


@dataclass
class Graded:
    record: Record
    path: Path
    # The marker's copy and the file itself, unless grading failed.
    notebook: dict[str, Any] | None = None
    data: bytes = b""


def run_digest(setup: Setup, data: bytes) -> str:
    return hashlib.sha256(f"{setup.device}{setup.limits}".encode() + data).hexdigest()


def grade(course: Course, worker: Worker, task: Task) -> Graded:
    try:
        return _grade(course, worker, task)
    except NotANotebook as error:
        return not_graded(course, task, "unreadable", error.cause)
    except Exception as error:
        return not_graded(course, task, "error", f"the grader failed, not the student: {type(error).__name__}: {error}")


def _grade(course: Course, worker: Worker, task: Task) -> Graded:
    assignment, data = course.assignments[task.lesson], read_limited(task.path)
    hand_in = HandIn(assignment, parse_cells(data, task.arrival.file))
    examiner, language = Examiner(hand_in.work, worker.observe, course.hidden), hand_in.edition.language
    with speaking(language):
        verdicts = {name: examiner.verdict(name) for name in assignment.exercises}
        found = {name: _outcome(hand_in, name, verdict) for name, verdict in verdicts.items()}
        notebook = marked_copy(hand_in, verdicts)
    found |= {name: Outcome("manual" if text else "unanswered", message=text) for name, text in hand_in.written.items()}
    outcomes = {name: found[name] for name in assignment.points}
    digests = run_digest(worker.setup, data), course.checks_digest(task.lesson)
    record = Record(task.student, task.lesson, task.arrival, outcomes, hand_in.repairs(), language, *digests)
    return Graded(record, task.path, notebook, data)


def _outcome(hand_in: HandIn, name: str, verdict: Verdict) -> Outcome:
    code = "\n\n".join(filter(None, hand_in.code_behind(name, verdict.answer)))
    return Outcome(verdict.result.status, verdict.result.mistake, str(verdict.result), code[:_MAX_CODE])


def not_graded(course: Course, task: Task, status: str, cause: str) -> Graded:
    outcomes = {name: Outcome(status, message=cause) for name in course.assignments[task.lesson].points}
    checks = course.checks_digest(task.lesson)
    return Graded(Record(task.student, task.lesson, task.arrival, outcomes, checks_digest=checks), task.path)
