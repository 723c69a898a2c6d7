"""Noting what commands must know about a lesson without loading its checks."""

import hashlib
from collections.abc import Iterable

from nbformat import NotebookNode

from grader.authoring.bank import variants
from grader.authoring.places import LessonError, line_of_answer
from grader.catalogue import Lesson, Listing, Outline
from grader.checking.extract.stand_ins import read_percent_file
from grader.checking.extract.work import Work


def make_outline(lesson: Lesson, released: NotebookNode, earlier: Iterable[str]) -> Outline:
    """`released` is the students' notebook, and `earlier` the exercises of the lessons before it."""
    work, parts, exercises, written = read_percent_file(lesson.source), set(earlier), {}, []
    for cell in (cell for cell in released.cells if cell.metadata.get("nbgrader", {}).get("solution")):
        if cell.cell_type != "code":
            written.append(cell.id)
            continue
        name, stub = cell.id, Work([cell.source])
        if (answer := work.answer(name, frozenset(parts))) is None:
            raise LessonError(lesson.source, line_of_answer(lesson.source, name), f"the solution of {name} is empty.")
        code = hashlib.sha256("\n".join(step.text for step in answer.steps).encode()).hexdigest()[:16]
        mistakes = {variant.id: variant.says for variant in reversed(variants(lesson, name)) if variant.says}
        given = "".join(map(stub.text_at, stub.attempts(name)[-1:]))
        exercises[name] = Listing(
            lesson.exercises[name].points, sorted(answer.uses), code, dict(sorted(mistakes.items())), given
        )
        parts.add(name)
    return Outline(exercises, written)
