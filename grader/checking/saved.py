"""Checking a student's saved notebooks from a terminal, as grading would but for the hidden cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.checking.examiner import Observer
from grader.checking.extract import Work
from grader.checking.folder import Folder
from grader.checking.notebook_file import code_of, read_cells, read_language
from grader.checking.result import Result
from grader.checking.which_lesson import lesson_of
from grader.errors import GraderError
from grader.exercises import LESSONS
from grader.language import _, speaking


@dataclass(frozen=True)
class Saved:
    path: Path
    lesson: str
    work: Work
    language: str


def read_notebooks(paths: Sequence[Path], language: str | None = None) -> list[Saved]:
    """Return each notebook among files and folders, to be checked in `language`, or else in its own."""
    found = []
    for given in paths:
        if not given.exists():
            raise GraderError(_("{given} does not exist.").format(given=given))
        for path in sorted(given.glob("*.ipynb")) if given.is_dir() else [given]:
            cells = read_cells(path)
            if lesson := lesson_of(cells):
                found.append(Saved(path, lesson, Work(code_of(cells)), language or read_language(path)))
            elif path == given:
                raise GraderError(_("{path} holds no exercise of this course.").format(path=path))
    if not found:
        raise GraderError(
            _("{paths} holds no lesson. `grader lab` makes your copies.").format(paths=", ".join(map(str, paths)))
        )
    return found


def check_notebooks(notebooks: Sequence[Saved], observer: Observer) -> dict[str, list[Result]]:
    results = {}
    for saved in notebooks:
        path = saved.path
        examiner = Folder(path.parent, observer).examine(saved.work)
        label = str(path) if path.stem in results else path.stem
        with speaking(saved.language):
            results[label] = [examiner.verdict(exercise.name).result for exercise in LESSONS[saved.lesson]]
    return results
