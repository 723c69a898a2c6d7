"""Made-up hand-ins, filled in from the solutions and the bank: for the demo, the tests and the benchmark."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grader.authoring.bank import solution_cell
from grader.catalogue import Lesson
from grader.language import ENGLISH
from grader.paths import in_language


def filled_in(lesson: Lesson, answers: Mapping[str, str], language: str = ENGLISH) -> dict[str, Any]:
    """Return the student's notebook as JSON data, with the given text in the cells of those ids."""
    notebook = dict(json.loads((in_language(lesson.notebooks, language) / f"{lesson.name}.ipynb").read_bytes()))
    for cell in notebook["cells"]:
        cell["source"] = answers.get(cell["id"], "".join(cell["source"]))
    return notebook


def right_answers(lesson: Lesson) -> dict[str, str]:
    return {name: solution_cell(lesson, name) for name in lesson.outline.exercises}


def save(notebook: dict[str, Any], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False), encoding="utf-8")
    return path
