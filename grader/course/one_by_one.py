"""Grading the notebooks under a course's `submitted/`, as nbgrader asks for each."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

from nbgrader.utils import parse_utc

from grader.course.engine import UNPROTECTED, grade
from grader.course.filing import store, stored_task
from grader.course.folder import Course
from grader.course.publish import publish_scores
from grader.course.register import read_roster_of
from grader.course.syncing import sync
from grader.devices import get_device
from grader.isolation.worker import Setup, Worker


class OneByOne:
    def __init__(self, root: Path, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._open(Course(root))

    def _open(self, course: Course) -> None:
        device = get_device(os.environ.get("GRADER_DEVICE") or "cpu")
        self._course, self._synced = course, set[str]()
        self._worker = Worker(Setup(device, course.policy.limits, private=(course.root,)))
        if why := self._worker.unprotected():
            self._warn(UNPROTECTED.format(why=why))

    def grade(self, student: str, lesson: str) -> dict[str, Any]:
        """Grade and store one notebook, and return the marker's copy."""
        # Formgrader keeps one of these for as long as it runs, and the policy may be edited meanwhile.
        if (now := Course(self._course.root)).policy != self._course.policy:
            self.close()
            self._open(now)
        course = self._course
        with course.opened() as gradebook:
            if lesson not in self._synced:
                sync(course, gradebook, {lesson})
                self._synced.add(lesson)
            task = stored_task(course, student, lesson)
            # `nbgrader collect` leaves this beside what it collects.
            if (stamp := task.path.with_name("timestamp.txt")).exists():
                time = parse_utc(stamp.read_text(encoding="utf-8").strip()).replace(tzinfo=UTC)
                task = replace(task, arrival=replace(task.arrival, time=time.isoformat()))
            graded = grade(course, self._worker, task)
            if failure := graded.record.failure:
                self._warn(f"{task.path} was not graded: {failure.message}")
            store(course, gradebook, graded.record)
            publish_scores(course, gradebook, read_roster_of(course))
        notebook = graded.notebook or course.assignments[lesson].with_points(course.assignments[lesson].current())
        return notebook | {"cells": [cell | {"source": "".join(cell["source"])} for cell in notebook["cells"]]}

    def close(self) -> None:
        self._worker.close()
