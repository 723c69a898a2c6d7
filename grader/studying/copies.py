"""A student's copies of one lesson, and which of them is meant."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from grader.catalogue import Catalogue
from grader.checking.extract.notebook_file import read_cells
from grader.checking.extract.written import written_answer
from grader.checking.nearby import Nearby
from grader.checking.saved_notebooks import SavedNotebook, read_notebook
from grader.errors import GraderError
from grader.language import _
from grader.studying.looking_up import lesson_cells


def lesson_named(catalogue: Catalogue, given: str) -> str | None:
    number = int(given) if given.isdecimal() and len(given) < 4 else None
    stem = given.removesuffix(".ipynb")
    return next((name for name in catalogue.lessons if name == stem or int(name[:2]) == number), None)


def written_answers(catalogue: Catalogue, saved: SavedNotebook) -> dict[str, str]:
    lesson, cells = catalogue.lessons[saved.lesson], lesson_cells(catalogue, saved.lesson, saved.edition)
    given = [cell for cell in cells if cell.label not in lesson.names]
    questions = {cell.label: above for above, cell in zip(cells, cells[1:], strict=False)}
    asked = [name for name in lesson.outline.written if name in questions]
    return {name: written_answer(saved.cells, name, questions[name], given, lesson.names) for name in asked}


def answered(catalogue: Catalogue, saved: SavedNotebook) -> int:
    return len(saved.attempted(catalogue)) + sum(map(bool, written_answers(catalogue, saved).values()))


def copies_of(catalogue: Catalogue, lesson: str, folder: Path) -> list[SavedNotebook]:
    """Return those that differ and have been worked in, the newest first; failing that, one that is untouched."""
    nearby = Nearby(catalogue, folder)
    paths = nearby.holding(lesson, [*nearby.here, *nearby.below]) or nearby.holding(lesson, nearby.to_build_on(lesson))
    for path in (*nearby.here, *nearby.below):
        if lesson in path.stem and path not in paths and (not paths or path.stem == lesson):
            # If the likeliest file is damaged, this says so, and no older copy is taken in its place.
            read_cells(path)
    copies = [read_notebook(path, lesson) for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]
    distinct = {tuple(cell.source for cell in copy.cells): copy for copy in reversed(copies)}
    return [it for it in copies if it in distinct.values() and answered(catalogue, it)] or copies[:1]


def none_found(lesson: str, folder: Path) -> GraderError:
    message = _("There is no notebook of {lesson} in or below {folder}. Give its path in place of the lesson's number.")
    return GraderError(message.format(lesson=lesson, folder=folder.resolve()))


def listing(catalogue: Catalogue, copies: Sequence[SavedNotebook]) -> str:
    lines = [_("There are several notebooks of {lesson}:").format(lesson=copies[0].lesson)]
    for number, copy in enumerate(copies, 1):
        about = _("saved {time}, answers: {count}").format(time=saved_at(copy.path), count=answered(catalogue, copy))
        lines.append(f"  {number}. {shown(copy.path)} ({about})")
    return "\n".join(lines)


def saved_at(path: Path) -> str:
    return f"{datetime.fromtimestamp(path.stat().st_mtime):%Y-%m-%d %H:%M}"


def shown(path: Path) -> str:
    """Return a path as the student would type it from here."""
    return os.path.relpath(path) if path.resolve().is_relative_to(Path.cwd().resolve()) else str(path)
