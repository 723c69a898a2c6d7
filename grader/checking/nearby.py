"""Where a student's saved notebooks may lie: in this folder, in the folders around it, or in Colab's Drive."""

import os
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from grader.catalogue import Catalogue
from grader.checking.extract.notebook_file import NotANotebook, read_cells
from grader.checking.extract.which_lesson import lesson_of
from grader.paths import NOTEBOOKS, SOLUTIONS

# The folder, beside a notebook, that `submit` writes to.
HAND_IN = "hand-in"
DRIVE = Path("/content/drive/MyDrive/Colab Notebooks")
_MAX_FOLDERS = 500


class Nearby:
    def __init__(self, catalogue: Catalogue, folder: Path) -> None:
        self._catalogue, self._folder = catalogue, folder
        self._lessons: dict[Path, str | None] = {}

    @cached_property
    def here(self) -> list[Path]:
        return _notebooks_in([self._folder])

    @cached_property
    def beside(self) -> list[Path]:
        """nbgrader's exchange fetches each lesson into a folder of its own."""
        folder = self._folder.resolve()
        # The folders beside a home belong to other people, and their code must not be run.
        others = [] if Path.home().resolve().is_relative_to(folder) else self._folders_in([folder.parent])
        found = _notebooks_in(other for other in others if other != folder and _same_owner(other, folder))
        return found + _notebooks_in([DRIVE] if folder != DRIVE else [])

    @cached_property
    def below(self) -> list[Path]:
        children = self._folders_in([self._folder])
        return _notebooks_in([*children, *self._folders_in(children)])

    def to_build_on(self, lesson: str) -> list[Path]:
        """Return the files that may hold a lesson's answers. Other folders count only where this one has none."""
        named = [path for path in self.here if lesson in path.stem]
        return named or self.holding(lesson, self.here) or [path for path in self.beside if lesson in path.stem]

    def holding(self, lesson: str, paths: Iterable[Path]) -> list[Path]:
        """Return those that are copies of a lesson by their content, whatever they are called."""
        return [path for path in paths if self._lesson_of(path) == lesson]

    def _lesson_of(self, path: Path) -> str | None:
        if path not in self._lessons:
            exercises = {name: lesson.outline.exercises for name, lesson in self._catalogue.lessons.items()}
            try:
                self._lessons[path] = lesson_of(read_cells(path), exercises)
            except NotANotebook:
                self._lessons[path] = None
        return self._lessons[path]

    def _folders_in(self, parents: Iterable[Path]) -> list[Path]:
        """Return those that may hold a student's own work."""
        ours = {SOLUTIONS, *(lesson.solutions for lesson in self._catalogue.lessons.values())}
        found = (path for parent in parents for path in parent.glob("[!._]*") if os.path.isdir(path))  # noqa: PTH112
        kept = (path for path in islice(found, _MAX_FOLDERS) if path.name != HAND_IN and path.resolve() not in ours)
        # A student may have worked in a handout's own notebooks, but in a checkout those are generated.
        return sorted(path for path in kept if not (SOLUTIONS.is_dir() and path.resolve() == NOTEBOOKS))


def _notebooks_in(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders if os.access(folder, os.R_OK) for path in sorted(folder.glob("[!.]*.ipynb"))]


def _same_owner(one: Path, other: Path) -> bool:
    return one.stat().st_uid == other.stat().st_uid
