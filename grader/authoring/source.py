"""From a lesson's percent file to a notebook with nbgrader's and nbval's metadata."""

import ast
import hashlib
import re
from collections import Counter
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

from grader.authoring.places import LessonError, line_of, line_of_answer, line_of_exercise, read_source
from grader.catalogue import Lesson
from grader.catalogue.lesson import WHY_PREFIX
from grader.checking.extract.work import Work
from grader.course.store.assignment import CHECK_PREFIX
from grader.course.store.edition import AFTERWARDS_TAG, FIGURE_TAG
from grader.language import LANGUAGES

_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
_TAGS = (FIGURE_TAG, "experiment")
_WRITTEN = '# %% [markdown] written="some_name" points=2'


class _BadCell(Exception):
    """`where` is a pattern for the line in the cell. Without it, the cell's first line is meant."""

    def __init__(self, problem: str, where: str = "") -> None:
        super().__init__(problem)
        self.where = where


def read_lesson(lesson: Lesson) -> NotebookNode:
    """Return a lesson with its answers, not executed."""
    text = read_source(lesson.source)
    try:
        ast.parse(text)
        cells = jupytext.reads(text, fmt="py:percent").cells
    except SyntaxError as error:
        raise LessonError(lesson.source, error.lineno or 1, f"this is not valid Python: {error.msg}.") from None
    except Exception as error:
        raise LessonError(lesson.source, 1, f"jupytext cannot read this file: {error}") from None
    notebook = nbformat.v4.new_notebook(metadata=_METADATA)
    notebook.cells = cells
    if (chosen := re.search(r"""^use_language\(["'](\w+)["']\)""", text, re.MULTILINE)) and chosen[1] in LANGUAGES:
        notebook.metadata["grader"] = nbformat.from_dict({"language": chosen[1]})
    seen: Counter[str] = Counter()
    for cell, line in zip(cells, cell_lines(lesson, len(cells)), strict=True):
        try:
            _label(cell, lesson, seen)
        except _BadCell as error:
            raise LessonError(lesson.source, line_of(lesson.source, error.where, line), str(error)) from None
    for name in lesson.exercises:
        if not seen[name]:
            problem = f"{lesson.source.name} has no cell that defines {name} with ### BEGIN SOLUTION in it."
            raise LessonError(lesson.checks, line_of_exercise(lesson.checks, name), problem)
        if not seen[CHECK_PREFIX + name]:
            problem = f"{name} needs a cell below it that holds check({name}) and nothing else."
            raise LessonError(lesson.source, line_of_answer(lesson.source, name), problem)
    return notebook


def cell_lines(lesson: Lesson, count: int) -> list[int]:
    """Return the line at which each of the lesson's cells starts. Any text above the first `# %%` is a cell too."""
    lines = enumerate(read_source(lesson.source).split("\n"), 1)
    starts = [1] * count + [number for number, line in lines if re.match(r"\s*#\s*%%(\s|$)", line)]
    return starts[len(starts) - count :]


def _label(cell: NotebookNode, lesson: Lesson, seen: Counter[str]) -> None:
    """Give a cell its id and its metadata."""
    why = _explained(cell, lesson)
    role, tags = {} if why else _role(cell, lesson), _tags(cell)
    cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
    if role:
        cell.metadata["nbgrader"] = nbformat.from_dict({"schema_version": 3, "task": False, **role})
    name = role.get("grade_id") or why or hashlib.sha256(cell.source.encode()).hexdigest()[:8]
    seen[name] += 1
    if (role or why) and seen[name] > 1:
        raise _BadCell(f"this is the second cell for {name}, and there can be only one.")
    cell.id = name if seen[name] == 1 else f"{name}-{seen[name]}"


def _tags(cell: NotebookNode) -> list[str]:
    tags = cell.metadata.get("tags", [])
    if tags == [] or (tags == [AFTERWARDS_TAG] and cell.cell_type == "markdown"):
        return tags
    if not isinstance(tags, list) or any(tag not in _TAGS for tag in tags):
        raise _BadCell(f'the tags are {tags!r}, and can be ["figure"] or ["experiment"], or on text ["afterwards"].')
    return [*tags, "nbval-ignore-output"]


def _explained(cell: NotebookNode, lesson: Lesson) -> str:
    """Return the id of a cell that explains a solution, and nothing for any other."""
    if "why" not in cell.metadata:
        return ""
    if cell.cell_type != "markdown" or cell.metadata["why"] not in list(lesson.exercises):
        example = f'# %% [markdown] why="{next(iter(lesson.exercises), "name")}"'
        raise _BadCell(f"an explanation is text, and names an exercise of this lesson: {example}")
    return f"{WHY_PREFIX}{cell.metadata['why']}"


def _role(cell: NotebookNode, lesson: Lesson) -> dict[str, Any]:
    """Return the nbgrader metadata of an answer cell, a check cell or a written answer."""
    # A misspelt option must not pass: the model answer would go to the students as plain text.
    options = [key for key in cell.metadata if key != "tags" and not key.startswith(("lines_to_", "cell_"))]
    if options and (options != ["title"] or re.search("written|points|why|=", cell.metadata["title"])):
        return _written_role(cell)
    if "HIDDEN TESTS" in cell.source:
        problem = (
            f"hidden tests would be handed out. The cases in {lesson.checks.name} give hidden cases by themselves."
        )
        raise _BadCell(problem, "HIDDEN TESTS")
    if marks := re.findall(r"(BEGIN|END) SOLUTION", cell.source):
        return _answer_role(cell, lesson, marks)
    call = re.fullmatch(r"check\((\w+)\)", cell.source.strip())
    if cell.cell_type == "code" and call and call[1] in lesson.exercises:
        role = {"grade_id": CHECK_PREFIX + call[1], "points": lesson.exercises[call[1]].points}
        return role | {"grade": True, "solution": False, "locked": True}
    return {}


def _written_role(cell: NotebookNode) -> dict[str, Any]:
    name, points = cell.metadata.get("written"), cell.metadata.get("points")
    named = isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,49}", name, re.ASCII)
    if cell.cell_type != "markdown" or not named or type(points) not in (int, float) or not 0 <= points <= 1000:
        raise _BadCell(f"this cell's options are not understood. A written answer starts like this: {_WRITTEN}")
    return {"grade_id": name, "points": points, "grade": True, "solution": True, "locked": False}


def _answer_role(cell: NotebookNode, lesson: Lesson, marks: list[str]) -> dict[str, Any]:
    if cell.cell_type != "code":
        raise _BadCell(f"only code has solution marks. A written answer starts like this: {_WRITTEN}", " SOLUTION")
    if marks != ["BEGIN", "END"] * (len(marks) // 2):
        raise _BadCell("each ### BEGIN SOLUTION in this cell needs its own ### END SOLUTION.", " SOLUTION")
    work = Work([cell.source])
    names = [name for name in lesson.exercises if work.definitions(name)]
    if len(names) != 1:
        listed = ", ".join(lesson.exercises)
        problem = f"a cell with a solution must define exactly one of the exercises in {lesson.checks.name}: {listed}."
        raise _BadCell(problem, r"^(def|class) ")
    return {"grade_id": names[0], "grade": False, "solution": True, "locked": False}
