"""Everybody's answer to one question, with its mark, in the order in which markers get them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from grader.course.reports.class_results import ClassResults
from grader.course.store.doubts import Doubt
from grader.course.store.folder import Course
from grader.course.store.history import digest_of
from grader.course.store.marks import Mark, Marks, answer_digest
from grader.course.store.records import Record, Score
from grader.course.store.rubric import Rubric
from grader.errors import GraderError


class Refused(GraderError):
    """What a marker asked for cannot be done, and trying again will not help."""


@dataclass(frozen=True)
class Share:
    """The class is dealt out like cards, so a late hand-in moves nobody to another share."""

    number: int = 1
    of: int = 1

    @classmethod
    def read(cls, text: str) -> "Share":
        found = re.fullmatch(r"\s*(\d{1,3})\s*(?:/|of)\s*(\d{1,3})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise Refused(f"The share is {text!r}, and must be like 2/3: the second of three.")
        return cls(int(found[1]), int(found[2]))

    def has(self, answer: "Answer") -> bool:
        return (answer.dealt_as - 1) % self.of == self.number - 1


@dataclass(frozen=True)
class Answer:
    record: Record
    score: Score
    mark: Mark
    name: str
    # It stands for the student where names are hidden, and is the same for each question of a lesson.
    number: int
    # The number of the first student with the same answer, so that one marker gets them all.
    dealt_as: int
    # Answers with the same kind are marked together.
    kind: str
    # Those of the whole hand-in.
    doubts: list[Doubt]

    @property
    def version(self) -> str:
        return self.mark.version(answer_digest(self.record, self.score.name))

    @property
    def in_doubt(self) -> bool:
        return any(doubt.exercise == self.score.name for doubt in self.doubts)

    @property
    def waits(self) -> bool:
        """Whether a written answer still needs a marker."""
        unmarked = self.mark.points is None and (self.score.found == "manual" or self.in_doubt)
        return bool(self.score.max_points) and (unmarked or self.mark.stale)

    @property
    def has_pictures(self) -> bool:
        return bool((kept := self.record.history.answers.get(self.score.name)) and kept.pictures)


@dataclass(frozen=True)
class Question:
    lesson: str
    name: str
    rubric: Rubric
    answers: list[Answer]


def read_question(results: ClassResults, lesson: str, name: str) -> Question:
    course, doubts = results.course, defaultdict(list)
    require_question(course, lesson, name)
    with course.reading() as gradebook:
        marks = Marks(gradebook, course.assignments[lesson], name)
        rubric, current = marks.rubric, marks.current()
    for doubt in results.doubts:
        doubts[doubt.student, doubt.lesson].append(doubt)
    answers, first = [], dict[str, int]()
    graded = (record for record in results.by_lesson.get(lesson, []) if not record.failure)
    for number, record in enumerate(sorted(graded, key=_turn), 1):
        if (score := next((s for s in record.scores if s.name == name), None)) and record.student in current:
            own, kind = doubts[record.key], answer_digest(record, name)
            # A blank beside text elsewhere in the notebook is not like the other blanks.
            if not kind or any(doubt.exercise == name and doubt.kind == "written" for doubt in own):
                kind = f"alone-{number}-{kind}"
            shown = results.name_of(record), number, first.setdefault(kind, number)
            answers.append(Answer(record, score, current[record.student], *shown, kind, own))
    return Question(lesson, name, rubric, answers)


def together(answers: Iterable[Answer]) -> list[list[Answer]]:
    """Group the answers that are the same, and have the same mark so far."""
    groups = defaultdict(list)
    for answer in answers:
        groups[answer.kind, answer.mark.choice, answer.mark.stale].append(answer)
    return list(groups.values())


def require_question(course: Course, lesson: str, name: str = "") -> None:
    if lesson not in course.assignments:
        raise Refused(f"This course has no lesson {lesson!r}.")
    if name and name not in course.assignments[lesson].points:
        raise Refused(f"{lesson} has no question {name!r}.")


def local_time(course: Course, moment: str) -> str:
    return f"{course.policy.in_zone(datetime.fromisoformat(moment)):%Y-%m-%d %H:%M}" if moment else ""


def _turn(record: Record) -> tuple[str, str]:
    """Later hand-ins come last. Within a download, the order does not give the names away."""
    seen = min((version.arrival.seen for version in record.history.versions), default="")
    return seen, digest_of(record.lesson + record.student)
