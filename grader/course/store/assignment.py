"""One lesson as a course grades it: its exercises, its points, and the editions that students may have got."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from grader.catalogue import Lesson
from grader.checking.extract.notebook_file import Cell
from grader.course.store.edition import Edition, current_editions, past_editions
from grader.errors import GraderError
from grader.language import ENGLISH

CHECK_PREFIX = "check-"


@dataclass(frozen=True)
class Assignment:
    name: str
    # None if this install lacks the lesson. The course then knows it only by the editions that it has kept.
    lesson: Lesson | None
    # The course's own points, by exercise or written question, where they differ from the lesson's.
    own_points: Mapping[str, float] = field(default_factory=dict)
    # Where the course keeps every edition that it has seen.
    archive: Path | None = None

    @cached_property
    def points(self) -> dict[str, float]:
        """What each exercise and written question is worth, in the lesson's order."""
        roles = self.current().roles
        usual = {label.removeprefix(CHECK_PREFIX): role["points"] for label, role in roles.items() if role["grade"]}
        return {name: float(self.own_points.get(name, points)) for name, points in usual.items()}

    @cached_property
    def exercises(self) -> list[str]:
        if self.lesson:
            return list(self.lesson.outline.exercises)
        return [name for name in self.points if CHECK_PREFIX + name in self.current().roles]

    @cached_property
    def written(self) -> list[str]:
        return [name for name in self.points if name not in self.exercises]

    def current(self, language: str = ENGLISH, solved: bool = False) -> Edition:
        """Return the edition in `language`, or else the one that there is."""
        editions = current_editions(self.lesson, solved) if self.lesson else {e.language: e for e in self._kept}
        if not editions:
            raise GraderError(f"The {'solutions' if solved else 'notebooks'} of {self.name} are not here.")
        return editions.get(language) or editions.get(ENGLISH) or next(iter(editions.values()))

    def with_points(self, edition: Edition) -> dict[str, Any]:
        """Return a current edition's notebook, with this course's points in its cells."""
        cells = list(edition.notebook["cells"])
        for place, cell in enumerate(cells):
            name, role = cell["id"].removeprefix(CHECK_PREFIX), cell["metadata"].get("nbgrader", {})
            if role.get("grade") and role["points"] != self.points[name]:
                cells[place] = cell = deepcopy(cell)
                cell["metadata"]["nbgrader"]["points"] = self.points[name]
                if "checksum" in role:
                    cell["metadata"]["nbgrader"]["checksum"] = _checksum(cell)
        return edition.notebook | {"cells": cells}

    @cached_property
    def _kept(self) -> list[Edition]:
        paths = self.archive.glob("*.ipynb") if self.archive else ()
        return [Edition.read(path) for path in sorted(paths, key=lambda path: (path.stat().st_mtime, path))]

    def edition_of(self, cells: Sequence[Cell]) -> Edition:
        """Return the edition that a hand-in is most like; of equals, the current one."""
        sources = {cell.source.strip() for cell in cells}
        editions = [*(current_editions(self.lesson).values() if self.lesson else ()), *self._kept]
        editions += past_editions(self.name)
        return max(editions, key=lambda e: (len(e.sources & sources), -len(e.sources - sources)))


def _checksum(cell: dict[str, Any]) -> str:
    """Return nbgrader's checksum of a cell that is worth points, without the seconds that importing it takes."""
    role = cell["metadata"]["nbgrader"]
    facts = (
        *cell["source"],
        cell["cell_type"],
        True,
        role["solution"],
        not role["solution"],
        role["grade_id"],
        role["points"],
    )
    return hashlib.md5("".join(map(str, facts)).encode(), usedforsecurity=False).hexdigest()
