"""Finding the lessons among a student's saved notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.catalogue import Catalogue
from grader.checking.extract.notebook_file import Cell, read_cells, read_language
from grader.checking.extract.restoring import restored
from grader.checking.extract.which_lesson import lesson_of
from grader.checking.extract.work import Work
from grader.errors import GraderError
from grader.language import _


@dataclass(frozen=True)
class SavedNotebook:
    path: Path
    lesson: str
    cells: list[Cell]
    # The edition that it is in, and the language to check it in.
    edition: str
    language: str

    def work(self, catalogue: Catalogue) -> Work:
        """Return its code as grading would take it."""
        given = catalogue.notebooks(self.edition).get(self.lesson)
        exercises = catalogue.lessons[self.lesson].outline.exercises
        return restored(self.cells, read_cells(given) if given else [], exercises, catalogue.stubs)

    def attempted(self, catalogue: Catalogue) -> list[str]:
        """Return the exercises for which it has some code, right or wrong."""
        work, exercises = self.work(catalogue), catalogue.lessons[self.lesson].outline.exercises
        return [name for name in exercises if work.attempts(name) or work.syntax_error(name)]


def read_notebook(path: Path, lesson: str) -> SavedNotebook:
    return SavedNotebook(path, lesson, read_cells(path), edition := read_language(path), edition)


def read_notebooks(catalogue: Catalogue, paths: Sequence[Path], language: str | None = None) -> list[SavedNotebook]:
    """Return each notebook among files and folders, to be checked in `language`, or else in its own."""
    exercises = {name: lesson.outline.exercises for name, lesson in catalogue.lessons.items()}
    found = []
    for given in paths:
        if not given.exists():
            raise GraderError(_("{given} does not exist.").format(given=given))
        for path in sorted(given.glob("*.ipynb")) if given.is_dir() else [given]:
            cells = read_cells(path)
            if lesson := lesson_of(cells, exercises):
                found.append(SavedNotebook(path, lesson, cells, edition := read_language(path), language or edition))
            elif path == given:
                raise GraderError(_("{path} holds no exercise of this course.").format(path=path))
    if not found:
        raise GraderError(
            _("{paths} holds no lesson. `grader lab` makes your copies.").format(paths=", ".join(map(str, paths)))
        )
    return found
