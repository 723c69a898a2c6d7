"""What may leave the course, as a grade or as feedback, and what is held back."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from grader.course.reports.class_results import ClassResults
from grader.course.store.doubts import Doubt
from grader.course.store.folder import Course
from grader.course.store.gradebook import Gradebook
from grader.course.store.records import Record
from grader.errors import GraderError

HELD, UNMARKED = "held back", "not marked yet"


class Holding:
    def __init__(self, results: ClassResults, partial: bool, anyway: bool) -> None:
        """With `partial`, a hand-in may leave though a written answer is unmarked; with `anyway`, though in doubt."""
        self._partial, self._anyway = partial, anyway
        self._doubts: dict[tuple[str, str], list[Doubt]] = defaultdict(list)
        for doubt in results.doubts:
            self._doubts[doubt.student, doubt.lesson].append(doubt)

    def doubts(self, record: Record) -> list[Doubt]:
        student = record.through or record.student
        return [*self._doubts.get((student, record.lesson), ()), *self._doubts.get((student, ""), ())]

    def why(self, record: Record) -> str:
        """Return why a hand-in stays, or nothing if it may leave."""
        if self.doubts(record) and not self._anyway:
            return HELD
        return UNMARKED if record.unmarked and not self._partial else ""


def graded_lessons(course: Course, gradebook: Gradebook, asked: Sequence[str]) -> list[str]:
    """Return the lessons that were asked for, or else all that have hand-ins."""
    graded = sorted({lesson for _, lesson in gradebook.handed_in() if lesson in course.assignments})
    if idle := [lesson for lesson in asked or graded or ["any lesson"] if lesson not in graded]:
        raise GraderError(f"Nothing has been graded for {idle[0]} yet.")
    return list(asked or graded)


def refuse_outdated(results: ClassResults, lessons: Collection[str]) -> None:
    if outdated := [lesson for lesson in results.outdated() if lesson in lessons]:
        raise GraderError(
            f"The checks or points have changed since {outdated[0]} was graded: run `grader regrade` first."
        )
