"""What people have decided about doubts. A decision is never removed: one that is undone says so."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from grader.course.store.files import read_list, write_json


@dataclass
class Decision:
    # Of the doubt.
    id: str
    kind: str
    student: str
    lesson: str
    says: str
    # One of the doubt's ways, and what was given with it: students, a file, a time or points.
    way: str
    values: list[str]
    by: str
    when: str
    # What it takes to apply the decision, and to undo it.
    facts: dict[str, Any] = field(default_factory=dict)
    undone_by: str = ""
    undone_when: str = ""


class Decisions:
    def __init__(self, root: Path) -> None:
        self._path = root / "decisions.json"
        self.all = read_list(self._path, Decision)
        self.accepted = {decision.id for decision in self.in_force("accept")}
        self._of_hand_in: dict[tuple[str, str, str], list[Decision]] = {}
        for decision in self.in_force():
            self._of_hand_in.setdefault((decision.student, decision.lesson, decision.way), []).append(decision)

    def in_force(self, *ways: str) -> Iterator[Decision]:
        """Yield the decisions that are not undone, the oldest first."""
        return (each for each in self.all if not each.undone_when and (not ways or each.way in ways))

    def latest(self, student: str, lesson: str, way: str) -> Decision | None:
        return next(reversed(self._of_hand_in.get((student, lesson, way), [])), None)

    def save(self) -> None:
        write_json(self._path, list(map(asdict, self.all)))
