"""Worked solutions and model answers: read from the solved notebooks, or as an instructor has released them."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from grader.catalogue.lesson import WHY_PREFIX, Lesson
from grader.language import ENGLISH, LANGUAGES
from grader.paths import PACKAGE, in_language

# The folder in a handout's package. It holds a lesson's answers as NAME.py, and their words as NAME.json.
RELEASED = "_released"


@dataclass(frozen=True)
class Worked:
    # An exercise's code, if it is one.
    code: str
    # Markdown: why the code is as it is, or a model answer with its rubric.
    text: str


def released_to_user() -> Path:
    """Return where releases go when the package is shared or installed elsewhere. Each install has its own."""
    return user_data_path("transformer-workbook") / hashlib.sha256(bytes(PACKAGE)).hexdigest()[:12]


def released_file(name: str) -> Path | None:
    return next((path for path in (PACKAGE / RELEASED / name, released_to_user() / name) if path.is_file()), None)


def worked_solutions(lesson: Lesson, language: str) -> dict[str, Worked]:
    """Return those that are at hand, by name: all of a lesson's, or none."""
    solved = (in_language(lesson.solutions, code) / f"{lesson.name}.ipynb" for code in (language, *LANGUAGES))
    if path := next(filter(Path.is_file, solved), None):
        cells = {cell["id"]: "".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]}
        coded = {n: Worked(_unmarked(cells[n]), cells.get(WHY_PREFIX + n, "")) for n in lesson.outline.exercises}
        return coded | {name: Worked("", cells[name]) for name in lesson.outline.written}
    if path := released_file(f"{lesson.name}.json"):
        editions = json.loads(path.read_bytes())
        return {name: Worked(**it) for name, it in editions.get(language, editions[ENGLISH]).items()}
    return {}


def _unmarked(code: str) -> str:
    return re.sub(r"(?m)^.*### (BEGIN|END) SOLUTION.*\n?", "", code).rstrip()
