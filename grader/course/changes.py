"""Whose score a run has moved."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from grader.course.files import write_table
from grader.course.folder import Course
from grader.course.standings import Standing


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


def keep_changes(
    course: Course, before: Sequence[Standing], after: Sequence[Standing]
) -> tuple[list[Change], Path | None]:
    """Return the scores that moved, and the new file under `changes/` that lists them."""
    earlier = {standing.key: standing for standing in before}
    pairs = [(earlier[new.key], new) for new in after if new.key in earlier]
    changes = [
        Change(*new.key, old.total, old.max_points, new.total, new.max_points, why)
        for old, new in pairs
        if (why := "; ".join(_differences(old, new)))
    ]
    if not changes:
        return [], None
    changes.sort(key=lambda change: not change.points_moved)
    stamp = f"{datetime.now(course.policy.time_zone):%Y-%m-%d-%H%M%S}"
    paths = (course.root / "changes" / f"{stamp}{f'-{n}' if n else ''}.csv" for n in count())
    path = next(path for path in paths if not path.exists())
    write_table(path, Change._fields, changes)
    return changes, path


def _differences(old: Standing, new: Standing) -> Iterator[str]:
    was, now = ({s.name: f"{s.points or 0:g}/{s.max_points:g}" for s in each.scores} for each in (old, new))
    for name in was | now:
        if was.get(name) != now.get(name):
            yield f"{name} {was.get(name, 'new')} -> {now.get(name, 'removed')}"
    if old.penalty != new.penalty:
        yield f"late penalty {old.penalty:g} -> {new.penalty:g}"
