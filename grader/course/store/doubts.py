"""The one list of what makes a grade uncertain. Each run works it out afresh from what the course has stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from grader.course.store.files import read_list, write_json
from grader.course.store.history import digest_of

# Each kind, the most urgent first, with the ways to settle it besides accepting it.
KINDS = {
    "whose": ("student", "nobody"),
    "group": ("student", "nobody"),
    "unreadable": (),
    "file": ("file",),
    "fell": ("file",),
    "time": ("time",),
    "mark": ("points",),
    "written": ("points",),
    "package": ("points",),
    "code": ("points",),
    "handout": (),
}


@dataclass(frozen=True)
class Doubt:
    kind: str
    student: str
    # Empty for a file that could be for any lesson.
    lesson: str
    says: str
    # When this changes, it is a new doubt, and a decision on the old one does not cover it.
    evidence: str = ""
    exercise: str = ""
    # The students or files to choose from.
    choices: tuple[str, ...] = ()
    # False where things cannot stay as they are.
    acceptable: bool = True

    @property
    def id(self) -> str:
        return digest_of("\0".join((self.kind, self.student, self.lesson, self.exercise, self.evidence)))[:8]

    @property
    def ways(self) -> list[str]:
        missing = {"points": not self.exercise, "file": not self.choices}
        return [way for way in KINDS[self.kind] if not missing.get(way)] + ["accept"] * self.acceptable


def write_doubts(root: Path, doubts: Sequence[Doubt]) -> None:
    rows = [{"id": doubt.id, **asdict(doubt), "ways": doubt.ways} for doubt in doubts]
    write_json(root / "doubts.json", [{k: v for k, v in row.items() if k != "acceptable"} for row in rows])


@dataclass(frozen=True)
class Unplaced:
    """An unreadable file of which it is not known which lesson it is for, so that no hand-in can hold it."""

    student: str
    file: str
    cause: str
    # The lessons of its download that the student had nothing else for.
    lessons: list[str] = field(default_factory=list)


def read_unplaced(root: Path) -> list[Unplaced]:
    return read_list(root / "unplaced.json", Unplaced)


def write_unplaced(root: Path, files: Sequence[Unplaced]) -> None:
    if files or (root / "unplaced.json").exists():
        write_json(root / "unplaced.json", list(map(asdict, files)))
