"""Which file counts, for each student and lesson, and why each other one does not."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from grader.checking.notebook_file import NotANotebook, read_cells
from grader.checking.which_lesson import lesson_of
from grader.course.assignment import Assignment
from grader.course.handin import HandIn
from grader.course.intake.students import Owner, copy_number, owners
from grader.course.intake.walk import File
from grader.course.notes import doubt


@dataclass
class Entry:
    """A row of the report."""

    file: File
    student: str
    lesson: str = ""
    # "pending" until it is "graded", "unchanged" or an "error"; or "superseded", "unreadable" or "ignored".
    outcome: str = "pending"
    notes: list[str] = field(default_factory=list)
    # Whether this unreadable file is all that the student has for the lesson.
    stands_for_hand_in: bool = False
    # When it was handed in, in ISO form, and whether the LMS calls that late, as far as its name says.
    time: str = ""
    late: bool | None = None


@dataclass
class _Candidate:
    entry: Entry
    received: int
    attempted: int
    content: bytes

    def firm_rank(self) -> tuple[bool, bool, int]:
        return self.attempted > 0, ".ipynb_checkpoints" not in self.entry.file.parts, self.received

    def rank(self) -> tuple[object, ...]:
        file = self.entry.file
        return *self.firm_rank(), self.attempted, copy_number(file.parts[-1]), file.name


def choose(files: Sequence[File], root: Path, assignments: Sequence[Assignment]) -> list[Entry]:
    entries = []
    rivals: dict[tuple[str, str], list[_Candidate]] = defaultdict(list)
    for file, owner in zip(files, owners(files, root, [a.name for a in assignments]), strict=True):
        entry = Entry(file, owner.student, time=owner.time, late=owner.late)
        entries.append(entry)
        if candidate := _inspect(entry, owner, assignments):
            rivals[entry.student, entry.lesson].append(candidate)
    for candidates in rivals.values():
        _settle(candidates)
    _place_unreadable([entry for entry in entries if entry.outcome == "unreadable"], set(rivals), assignments)
    return entries


def _inspect(entry: Entry, owner: Owner, assignments: Sequence[Assignment]) -> _Candidate | None:
    if owner.is_receipt:
        entry.outcome, entry.notes = "ignored", ["it is Blackboard's receipt"]
        return None
    try:
        if entry.file.refused:
            raise NotANotebook(entry.file.name, entry.file.refused)
        cells = read_cells(entry.file.path)
    except NotANotebook as error:
        entry.outcome, entry.notes = "unreadable", [error.cause]
        return None
    lesson = lesson_of(cells)
    assignment = next((assignment for assignment in assignments if assignment.name == lesson), None)
    if assignment is None:
        entry.outcome, entry.notes = "unreadable", ["it is a notebook, but holds no exercise of this course"]
        return None
    entry.lesson, entry.notes = assignment.name, [owner.note] if owner.note else []
    if not entry.file.name.endswith(f"{assignment.name}.ipynb"):
        entry.notes.append("known by its content, not its name")
    content = hashlib.sha256("\0".join(cell.source for cell in cells).encode()).digest()
    return _Candidate(entry, owner.received, HandIn(assignment, cells).attempted(), content)


def _settle(candidates: list[_Candidate]) -> None:
    *others, best = sorted(candidates, key=_Candidate.rank)
    for other in others:
        if other.content == best.content:
            why = "has the same cells"
        elif other.firm_rank() == best.firm_rank():
            why = "was chosen by rule: most answers, then highest copy number, then last name"
            best.entry.notes.append(doubt(f"{other.entry.file.name} is a different attempt, with no time to tell by"))
        else:
            reasons = ("has answers", "is not an automatic backup", "was handed in later")
            why = next(r for r, a, b in zip(reasons, best.firm_rank(), other.firm_rank(), strict=True) if a != b)
        other.entry.outcome, other.entry.notes = "superseded", [f"{best.entry.file.name} counts: it {why}"]
    if others:
        best.entry.notes.append(f"this file counts, of {len(candidates)}")


def _place_unreadable(entries: list[Entry], graded: set[tuple[str, str]], assignments: Sequence[Assignment]) -> None:
    """Find the lesson that each unreadable file was meant for: from its name, or as the only one of the batch."""
    lessons, students = {lesson for _, lesson in graded}, {student for student, _ in graded}
    covered = set(graded)
    for entry in entries:
        name = re.sub(r"[\W_]+", "_", entry.file.name.lower())
        named = [assignment.name for assignment in assignments if assignment.name in name]
        meant_as_work = ".ipynb" in entry.file.parts[-1].lower() or bool(entry.file.refused)
        # Such as a roster lying beside the students' folders.
        stray = entry.student in (entry.file.name, Path(entry.file.name).stem)
        if named:
            entry.lesson = named[-1]
        elif len(lessons) == 1 and entry.student not in students and (meant_as_work or not stray):
            [entry.lesson] = lessons
        if entry.lesson and (entry.student, entry.lesson) not in covered:
            entry.stands_for_hand_in = True
            covered.add((entry.student, entry.lesson))
        elif entry.student in students and not meant_as_work:
            entry.outcome = "ignored"
