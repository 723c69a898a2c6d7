"""Made-up hand-ins, filled in from the solutions and the bank: for the demo, the tests and the benchmark."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grader.authoring.bank import solution_cell, variants
from grader.catalogue import Catalogue, Lesson
from grader.language import ENGLISH
from grader.paths import in_language

DEMO_LESSONS = ("02_attention", "07_layer_norm")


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


def write_demo_class(catalogue: Catalogue, folder: Path) -> None:
    for lesson in map(catalogue.lessons.__getitem__, DEMO_LESSONS):
        first = next(iter(lesson.outline.exercises))
        right = right_answers(lesson) | {"why_not_batch_norm": "A made-up answer, for the instructor to mark."}
        wrong = right | {first: next(variant.code for variant in variants(lesson, first) if variant.says)}
        for student, answers in (("right", right), ("partly_wrong", wrong), ("untouched", {})):
            save(filled_in(lesson, answers), folder / student / f"{lesson.name}.ipynb")
