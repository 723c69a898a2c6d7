"""Grading the notebooks under a course's `submitted/`, as nbgrader asks for each."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from grader.course.grading.one_notebook import NotebookGrader
from grader.course.grading.pool import UNPROTECTED
from grader.course.grading.saving import save_result
from grader.course.grading.task import Task, stored_task
from grader.course.reports.publish import publish_scores
from grader.course.roster.stored import read_roster_of
from grader.course.store.arrival import Arrival
from grader.course.store.folder import Course
from grader.course.store.history import digest_of
from grader.course.store.receipts import SECRET, TIMESTAMP, collected_at, read_receipt
from grader.course.store.syncing import sync
from grader.devices import device_name
from grader.errors import GraderError
from grader.isolation.observer import IsolatedObserver
from grader.isolation.worker import Setup, Worker


class Autograder:
    def __init__(self, root: Path, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._open(Course(root))

    def _open(self, course: Course) -> None:
        device = device_name(os.environ.get("GRADER_DEVICE") or "cpu")
        self._course, self._state, self._synced = course, _state(course), set[str]()
        self._worker = Worker(Setup(device, course.policy.limits, (course.root,), packages=course.policy.packages))
        self._grader, self._observer = NotebookGrader(course), IsolatedObserver(self._worker)
        if why := self._worker.unprotected():
            self._warn(UNPROTECTED.format(why=why))

    def grade(self, student: str, lesson: str) -> dict[str, Any]:
        """Grade and store one notebook, and return the marker's copy."""
        # Formgrader keeps one of these for as long as it runs, and the policy or the lesson may change meanwhile.
        now = Course(self._course.root)
        if lesson not in now.catalogue.lessons:
            raise GraderError(f"{lesson} cannot be graded here: {now.why_lacking(lesson)}.")
        if _state(now) != self._state:
            self.close()
            self._open(now)
        course = self._course
        with course.opened() as gradebook:
            if lesson not in self._synced:
                sync(course, gradebook, {lesson})
                self._synced.add(lesson)
            task = _as_collected(course, stored_task(course, student, lesson))
            record, copies = self._grader.grade(self._observer, task)
            if failure := record.failure:
                self._warn(f"{task.path} was not graded: {failure.message}")
            save_result(course, gradebook, task, record, copies)
            publish_scores(course, gradebook, read_roster_of(course))
        assignment = course.assignments[lesson]
        notebook = copies.marked if copies else assignment.with_points(assignment.current())
        return notebook | {"cells": [cell | {"source": "".join(cell["source"])} for cell in notebook["cells"]]}

    def close(self) -> None:
        self._worker.close()


def _as_collected(course: Course, task: Task) -> Task:
    """Take the time and the secret from the exchange. As in `grader grade`, a known file keeps its first time."""
    stamp, secret = (read_receipt(task.path.with_name(name)) for name in (TIMESTAMP, SECRET))
    if not (time := collected_at(stamp)):
        return task
    source, seen = course.root / "submitted", datetime.now(UTC).isoformat()
    now = Arrival(task.path.relative_to(source).as_posix(), time, source=str(source), seen=seen, secret=secret)
    record = course.record(task.student, task.lesson)
    if record and record.history.version(digest_of(task.path.read_bytes())):
        now = replace(task.arrival, time=task.arrival.time or time).repeated_as(now)
    return replace(task, arrival=now)


def _state(course: Course) -> object:
    own = {name: course.checks_digest(name) for name, lesson in course.catalogue.lessons.items() if lesson.folder}
    return course.policy, own
