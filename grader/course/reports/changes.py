"""Whose score a run has moved."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from grader.course.store.records import Record


class Standing(NamedTuple):
    """All that is needed of a hand-in to say later what a run has changed."""

    total: float | None
    max_points: float
    penalty: float
    # Each exercise's points, such as "2/3".
    points: dict[str, str]
    # The digest of the file that counts, and a text that changes whenever it is graded by other rules.
    file: str
    graded_by: str

    @classmethod
    def of(cls, record: Record) -> "Standing":
        points = {score.name: f"{score.points or 0:g}/{score.max_points:g}" for score in record.scores}
        graded_by = f"{record.run_digest[:16]}{record.checks_digest[:16]}{sorted(record.parts.values())}"
        return cls(record.total, record.max_points, record.penalty, points, record.history.counting, graded_by)


class Change(NamedTuple):
    student: str
    notebook: str
    points_before: float | None
    max_before: float
    points: float | None
    max_points: float
    why: str

    @property
    def points_moved(self) -> bool:
        """False if only the maximum moved, or the points within one total."""
        return self.points != self.points_before


def changes_since(before: Mapping[tuple[str, str], Standing], records: Sequence[Record]) -> list[Change]:
    """Return the scores that moved, those with another total first."""
    pairs = [(record.key, before[record.key], Standing.of(record)) for record in records if record.key in before]
    changes = [
        Change(*key, old.total, old.max_points, new.total, new.max_points, why)
        for key, old, new in pairs
        if (why := "; ".join(_differences(old, new)))
    ]
    return sorted(changes, key=lambda change: not change.points_moved)


def _differences(old: Standing, new: Standing) -> Iterator[str]:
    for name in old.points | new.points:
        if old.points.get(name) != new.points.get(name):
            yield f"{name} {old.points.get(name, 'new')} -> {new.points.get(name, 'removed')}"
    if old.penalty != new.penalty:
        yield f"late penalty {old.penalty:g} -> {new.penalty:g}"
