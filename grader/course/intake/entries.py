"""What each file of a download is: whose, for which lesson, and from when."""

import hashlib
import html
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from grader.checking.extract.notebook_file import NotANotebook, parse_cells, read_limited
from grader.checking.extract.which_lesson import lesson_of
from grader.course.intake.loose_names import names_the_task
from grader.course.intake.students import Owner, as_folder_name, owners
from grader.course.intake.walk import File
from grader.course.lms.names import BRIGHTSPACE
from grader.course.store.arrival import Arrival, Concern
from grader.course.store.assignment import Assignment
from grader.course.store.history import digest_of
from grader.course.store.receipts import SECRET, TIMESTAMP, collected_at, read_receipt
from grader.course.store.records import Record

_RECEIPTS = (TIMESTAMP, SECRET)


@dataclass
class Entry:
    """A row of `handins.csv`."""

    file: File
    owner: Owner
    lesson: str = ""
    # "pending" until it is "graded", "unchanged" or an "error"; or "superseded", "unreadable" or "ignored".
    outcome: str = "pending"
    notes: list[str] = field(default_factory=list)
    # Of the file, and of its cells alone.
    digest: str = ""
    content: bytes = b""
    # When it was handed in, in ISO form, if the download says.
    time: str = ""
    # Of the submission to nbgrader's exchange that it belongs to.
    secret: str = field(default="", repr=False)
    concerns: list[Concern] = field(default_factory=list)
    # The student's other notebooks for the lesson.
    rivals: list["Entry"] = field(default_factory=list, repr=False)
    # Whether this unreadable file is all that the student has for the lesson.
    stands_for_hand_in: bool = False
    # For an unreadable file that has no lesson: those that it could be for. None for any other file.
    could_be_for: list[str] | None = None

    @property
    def student(self) -> str:
        return self.owner.student

    @property
    def order(self) -> int:
        return self.owner.by_lms.order if self.owner.by_lms else 0

    def arrival(self) -> Arrival:
        """Return what the download itself says."""
        found = Arrival(
            self.file.name, self.time, nameless=self.owner.nameless, concerns=self.concerns, secret=self.secret
        )
        if not (by := self.owner.by_lms):
            return found
        return replace(found, late=by.late, lms=by.lms, lms_name=by.name, lms_id=by.id, order=by.order)


def read_entries(
    files: Sequence[File], root: Path, assignments: Sequence[Assignment], student: str = ""
) -> list[Entry]:
    """`student` is given where all files are known to be one student's."""
    exercises = {assignment.name: assignment.exercises for assignment in assignments}
    found = [Owner(student)] * len(files) if student else owners(files, root, list(exercises))
    receipts = {f.parts: read_receipt(f.path) for f in files if f.parts[-1] in _RECEIPTS and not f.refused}
    entries = list(map(Entry, files, found))
    uploads = Counter((entry.student, entry.order) for entry in entries)
    for entry in entries:
        stamp, entry.secret = (receipts.get((*entry.file.parts[:-1], name), "") for name in _RECEIPTS)
        entry.time = entry.owner.by_lms.time if entry.owner.by_lms else collected_at(stamp)
        # Blackboard keeps a link or typed text in the receipt itself.
        if (by := entry.owner.by_lms) and by.instead == "receipt" and uploads[entry.student, entry.order] == 1:
            entry.owner = replace(entry.owner, by_lms=replace(by, instead="text"))
        _inspect(entry, exercises)
    return entries


def _inspect(entry: Entry, exercises: dict[str, list[str]]) -> None:
    file, instead = entry.file, entry.owner.by_lms.instead if entry.owner.by_lms else ""
    if instead == "receipt" or file.parts[-1] in _RECEIPTS:
        entry.outcome, entry.notes = (
            "ignored",
            ["it is Blackboard's receipt" if instead else "it is nbgrader's receipt"],
        )
        return
    data = b""
    try:
        if file.refused:
            raise NotANotebook(file.name, file.refused)
        cells = parse_cells(data := read_limited(file.path), file.name)
    except NotANotebook as error:
        entry.outcome, entry.notes = "unreadable", [_in_place_of_a_file(instead, data) if instead else error.cause]
        return
    if not (lesson := lesson_of(cells, exercises)):
        entry.outcome, entry.notes = "unreadable", ["it is a notebook, but holds no exercise of this course"]
        return
    entry.lesson, entry.digest = lesson, digest_of(data)
    entry.content = hashlib.sha256("\0".join(cell.source for cell in cells).encode()).digest()
    if not file.name.endswith(f"{lesson}.ipynb"):
        entry.notes.append("known by its content, not its name")


def _in_place_of_a_file(kind: str, page: bytes) -> str:
    link = re.search(r"""\b(https?://(?!www\.w3\.org)[^\s"'<>]{1,300})""", page[:20_000].decode(errors="replace"))
    where = f" ({html.unescape(link[1])})" if link else ""
    return f"the student handed in {'a link' if link or kind == 'link' else 'typed text'}, not a file{where}"


def keep_known_students(entries: Sequence[Entry], records: Sequence[Record], lessons: Sequence[str]) -> None:
    """Let a student go by the name that the course has for their id, and never by that of a namesake."""
    by_id, by_file, ids = {}, {}, {}
    for record in records:
        arrival, within = record.arrival, _scope(record.arrival.lms, record.lesson)
        if arrival.lms_id:
            by_id[within, arrival.lms, arrival.lms_id] = record.student
            ids[within, arrival.lms, record.student] = arrival.lms_id
        elif not names_the_task(record.student, lessons):
            by_file[record.lesson, arrival.file] = record.student
    for entry in entries:
        student = entry.student
        if (by := entry.owner.by_lms) and by.id:
            within = _scope(by.lms, entry.lesson)
            is_taken = ids.get((within, by.lms, student), by.id) != by.id
            fresh = as_folder_name(f"{student} ({by.id})") if is_taken else student
            student = by_id.setdefault((within, by.lms, by.id), fresh)
        elif entry.owner.loose and not entry.owner.nameless:
            student = by_file.get((entry.lesson, entry.file.name), student)
        entry.owner = replace(entry.owner, student=student)


def _scope(lms: str, lesson: str) -> str:
    # Moodle's id holds for one assignment, and in Canvas one id may stand for a student now and a group next week.
    return "" if lms == BRIGHTSPACE else lesson
