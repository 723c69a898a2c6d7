"""What a student has handed in, read again from the stored file: pictures, their own cells, and what has changed."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from grader.checking.extract.notebook_file import Cell, read_cells
from grader.course.grading.marked_copy import safe_pictures
from grader.course.intake.handin import HandIn
from grader.course.marking.answers import Refused
from grader.course.store.folder import Course, aside_name
from grader.course.store.records import Record

_MOST_LINES, _LONGEST_CELL = 1500, 20_000


@dataclass(frozen=True)
class OwnCell:
    kind: str
    # Empty for a cell of the lesson that is shown only for its pictures.
    source: str
    pictures: list[str]


def stored_file(course: Course, record: Record, digest: str = "") -> Path:
    """Return the file that counts, or another of the student's files."""
    if digest in ("", record.history.counting):
        path = course.notebook_path("submitted", *record.key)
    elif record.history.version(digest):
        path = course.root / aside_name(*record.key, digest)
    else:
        raise Refused("The student has no such file.")
    if not path.is_file():
        why = f": {record.failure.message}" if record.failure else ""
        raise Refused(f"The course has no copy of this file{why}.")
    return path


def hand_in_of(course: Course, record: Record, digest: str = "") -> HandIn:
    return HandIn(course.assignments[record.lesson], read_cells(stored_file(course, record, digest)))


def addresses(images: Sequence[str]) -> list[str]:
    return [f"data:{kind};base64,{data}" for kind, data in safe_pictures(images)]


def own_cells(hand_in: HandIn) -> Iterator[OwnCell]:
    for cell in hand_in.cells:
        pictures = [] if cell.label in hand_in.edition.diagrams else addresses(cell.images)
        if (source := cell.source if _is_own(hand_in, cell) else "") or pictures:
            cut = "\n[cut: download the file for the rest]" * (len(source) > _LONGEST_CELL)
            yield OwnCell(cell.kind, source[:_LONGEST_CELL] + cut, pictures)


def differences(old: HandIn, new: HandIn) -> list[str]:
    """Return a unified diff of what the student wrote, without its headings."""
    lines = difflib.unified_diff(_own_lines(old), _own_lines(new), lineterm="", n=2)
    return ["…" if line.startswith("@@") else line[:500] for line in islice(lines, 3, 200)]


def _own_lines(hand_in: HandIn) -> list[str]:
    lines = (line for cell in hand_in.cells if _is_own(hand_in, cell) for line in cell.source.splitlines())
    return list(islice(lines, _MOST_LINES))


def _is_own(hand_in: HandIn, cell: Cell) -> bool:
    return bool(cell.source.strip()) and cell.source.strip() not in hand_in.edition.sources
