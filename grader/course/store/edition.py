"""A lesson as some students got it: in one language, at one time. A hand-in is read against its own edition."""

import hashlib
import json
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from grader.catalogue import Lesson
from grader.checking.extract.notebook_file import Cell, parse_cells
from grader.course.store.files import write_file
from grader.language import ENGLISH, LANGUAGES
from grader.paths import in_language

FIGURE_TAG = "figure"
# On prose that tells how an experiment comes out. Students get it folded.
AFTERWARDS_TAG = "afterwards"
# On the cells of the marker's copy that no student may see.
MARKER_TAG = "marker-only"
# A zip for each release of the built-in lessons, written by scripts/keep_editions.py.
PAST_EDITIONS = Path(__file__).with_name("past_editions")


@dataclass(frozen=True, eq=False)
class Edition:
    notebook: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Edition":
        return cls(json.loads(path.read_bytes()))

    @property
    def language(self) -> str:
        return str(self.notebook["metadata"].get("grader", {}).get("language", ENGLISH))

    @property
    def title(self) -> str:
        return self.cells[0].source.partition("\n")[0].lstrip("# ")

    @cached_property
    def cells(self) -> list[Cell]:
        return parse_cells(self.without_outputs, "an edition")

    @cached_property
    def roles(self) -> dict[str, dict[str, Any]]:
        """nbgrader's metadata for each answer and check cell, by its id, in the lesson's order."""
        marked = [cell["metadata"]["nbgrader"] for cell in self.notebook["cells"] if "nbgrader" in cell["metadata"]]
        return {role["grade_id"]: role for role in marked}

    @cached_property
    def given(self) -> list[Cell]:
        """The cells that a student is not asked to fill in."""
        return [cell for cell in self.cells if not self.roles.get(cell.label, {}).get("solution")]

    @cached_property
    def sources(self) -> frozenset[str]:
        return frozenset(cell.source.strip() for cell in self.cells)

    @cached_property
    def diagrams(self) -> frozenset[str]:
        return frozenset(c["id"] for c in self.notebook["cells"] if FIGURE_TAG in c["metadata"].get("tags", []))

    def cell(self, label: str) -> Cell:
        return next(cell for cell in self.cells if cell.label == label)

    def question(self, label: str) -> Cell:
        """Return the cell that asks a written question."""
        return self.cells[self.cells.index(self.cell(label)) - 1]

    def question_text(self, label: str) -> str:
        """Return the question alone: its cell may begin with other sections."""
        return re.split(r"(?m)^#+ .*$", self.question(label).source)[-1].strip()

    @cached_property
    def without_outputs(self) -> bytes:
        cells = [cell | {"outputs": []} if "outputs" in cell else cell for cell in self.notebook["cells"]]
        return json.dumps(self.notebook | {"cells": cells}, ensure_ascii=False).encode()

    def keep_in(self, folder: Path) -> None:
        path = folder / f"{self.language}-{hashlib.sha256(self.without_outputs).hexdigest()[:12]}.ipynb"
        if not path.exists():
            write_file(path, self.without_outputs)


@lru_cache(maxsize=128)
def current_editions(lesson: Lesson, solved: bool = False) -> dict[str, Edition]:
    """Return the lesson as it is now, by language; if `solved`, with its answers and rubrics."""
    folder = lesson.solutions if solved else lesson.notebooks
    paths = {code: in_language(folder, code) / f"{lesson.name}.ipynb" for code in LANGUAGES}
    return {code: Edition.read(path) for code, path in paths.items() if path.is_file()}


@lru_cache(maxsize=128)
def past_editions(lesson: str) -> list[Edition]:
    """Return a built-in lesson as earlier releases had it, which a course made since has never seen."""
    found = []
    for path in sorted(PAST_EDITIONS.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            found += [Edition(json.loads(archive.read(n))) for n in archive.namelist() if n.startswith(f"{lesson}/")]
    return found
