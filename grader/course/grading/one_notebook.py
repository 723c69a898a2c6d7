"""Grading one hand-in: extract the answers, observe them in a worker, and judge them here."""

from functools import cache, partial

from grader.checking.checker import Checker
from grader.checking.extract.notebook_file import NotANotebook, parse_cells, read_limited
from grader.checking.judge.result import Result
from grader.course.grading.cases import make_reference
from grader.course.grading.marked_copy import marked_copy
from grader.course.grading.task import Copies, Task, not_graded, run_digest
from grader.course.intake.handin import HandIn
from grader.course.store.arrival import Concern
from grader.course.store.folder import Course
from grader.course.store.history import digest_of
from grader.course.store.records import Record, Score
from grader.isolation.observer import IsolatedObserver
from grader.language import speaking

_MAX_CODE = 20_000


class NotebookGrader:
    def __init__(self, course: Course) -> None:
        self._course = course
        # An exercise's hidden cases, by its name. They are made again in each run, and never stored.
        self.hidden = cache(partial(make_reference, course.catalogue, secret=course.secret))

    def grade(self, observer: IsolatedObserver, task: Task) -> tuple[Record, Copies | None]:
        try:
            return self._grade(observer, task)
        except NotANotebook as error:
            return not_graded(self._course, task, "unreadable", error.cause), None
        except Exception as error:
            cause = f"the grader failed, not the student: {type(error).__name__}: {error}"
            return not_graded(self._course, task, "error", cause), None

    def _grade(self, observer: IsolatedObserver, task: Task) -> tuple[Record, Copies]:
        course, data = self._course, read_limited(task.path)
        assignment = course.assignments[task.lesson]
        hand_in = HandIn(assignment, parse_cells(data, task.arrival.file))
        checker = Checker(course.catalogue, hand_in.work, observer, self.hidden, rules=observer.worker.setup.rules)
        with speaking(language := hand_in.edition.language):
            results = {name: checker.result(name) for name in assignment.exercises}
            scores = [_score(hand_in, name, results.get(name)) for name in assignment.points]
            marked = marked_copy(hand_in, results)
        parts = [part for result in results.values() if result.program for part in result.program.all_parts()]
        digests = run_digest(observer.worker.setup, data), course.checks_digest(task.lesson)
        ran_on = {part.name: course.catalogue.code_digest(part.name) for part in parts if part.stand_in}
        record = Record(task.student, task.lesson, task.arrival, scores, hand_in.repairs(), language, *digests, ran_on)
        of_code = [Concern(kind, says, name) for name, result in results.items() for kind, says in result.doubts]
        record.concerns = [*hand_in.concerns(), *of_code]
        return record, Copies(data, marked)


def _score(hand_in: HandIn, name: str, result: Result | None) -> Score:
    if result is None:
        text, pictures = hand_in.written[name], "".join(hand_in.pictures_with(name))
        found = "manual" if text else "unanswered"
        return Score(name, found, message=text, pictures=pictures and digest_of(pictures), written=True)
    code = "\n\n".join(filter(None, hand_in.code_behind(name, result.answer)))
    return Score(name, result.status, result.mistake, str(result), code[:_MAX_CODE])
