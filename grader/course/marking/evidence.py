"""What a person needs to see in order to settle a doubt."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from grader.course.marking.work import differences, hand_in_of
from grader.course.marking.written_view import more_of_answer
from grader.course.reports.class_results import ClassResults
from grader.course.reports.doubting import other_files
from grader.course.store.doubts import Doubt
from grader.course.store.history import Version
from grader.course.store.records import Record, Score
from grader.errors import GraderError

_MOST_FILES = 5


@dataclass
class OtherFile:
    # Where the course keeps it.
    name: str
    version: Version
    # From this file to the one that counts.
    changes: list[str]


@dataclass
class Evidence:
    record: Record | None = None
    score: Score | None = None
    files: list[OtherFile] = field(default_factory=list)
    # Of a written answer: its pictures, and text from elsewhere in the notebook.
    more: dict[str, Any] = field(default_factory=dict)


def evidence_for(results: ClassResults, doubt: Doubt) -> Evidence:
    course = results.course
    if not (record := next((r for r in results.by_lesson.get(doubt.lesson, []) if r.student == doubt.student), None)):
        return Evidence()
    found = Evidence(record, next((score for score in record.scores if score.name == doubt.exercise), None))
    marked = record.history.marks.get(doubt.exercise) if doubt.kind == "mark" else None
    others = other_files(course, record).items()
    wanted = [(name, it) for name, it in others if name in doubt.choices or (marked and marked[1].file == it.digest)]
    for name, version in wanted[-_MOST_FILES:]:
        found.files.append(file := OtherFile(name, version, []))
        # The doubt can be settled even if a stored file is gone or cannot be read.
        with suppress(GraderError):
            file.changes = differences(hand_in_of(course, record, version.digest), hand_in_of(course, record))
    if found.score and found.score.written:
        with suppress(GraderError):
            found.more = more_of_answer(course, record, doubt.exercise)
    return found
