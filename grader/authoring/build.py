"""Writing, or checking, everything that is generated from a lesson's source."""

import os
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

import nbformat
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from grader.authoring import references
from grader.authoring.runner import Runner
from grader.authoring.source import read_lesson
from grader.checking.reference import reference_path
from grader.course.release import student_version
from grader.errors import GraderError
from grader.exercises import EXERCISES, LESSONS
from grader.language import LANGUAGES
from grader.paths import NOTEBOOKS, REFERENCES, SOLUTIONS

_SETTINGS = {"GRADER_STRICT": "1", "GRADER_DEVICE": "cpu", "OMP_NUM_THREADS": "1"}


def update_references(lesson: str, write: bool) -> Iterator[Path]:
    """Yield each reference file of a lesson that is stale, rewriting it if asked to."""
    for exercise in LESSONS[lesson]:
        fresh = references.generate(exercise)
        if not references.is_current(exercise.name, fresh):
            if write:
                reference_path(exercise.name).write_bytes(fresh)
            yield reference_path(exercise.name)


def update_notebooks(lesson: str, write: bool, rerun: bool = False) -> Iterator[Path]:
    """Yield each of a lesson's two notebooks that is stale, rewriting it if asked to."""
    source, path = read_lesson(lesson), SOLUTIONS / f"{lesson}.ipynb"
    stored = _read(path)
    if rerun or stored is None or _text(stored) != _text(source):
        if write:
            same_code = stored is not None and not rerun and _code(stored) == _code(source)
            stored = _with_outputs(source, stored) if stored and same_code else execute(source, lesson)
            nbformat.write(stored, path)
        yield path
    released, path = student_version(stored or source), NOTEBOOKS / f"{lesson}.ipynb"
    if _read(path) != released:
        if write:
            nbformat.write(released, path)
        yield path


def orphans() -> list[Path]:
    """Return generated files whose lesson or exercise no longer exists."""
    notebooks = [*NOTEBOOKS.glob("*.ipynb"), *SOLUTIONS.glob("*.ipynb")]
    notebooks += [
        path for folder in (NOTEBOOKS, SOLUTIONS) for code in LANGUAGES for path in folder.glob(f"{code}/*.*")
    ]
    stray = [path for path in notebooks if path.is_file() and path.stem not in LESSONS]
    return stray + [path for path in REFERENCES.glob("*.safetensors") if path.stem not in EXERCISES]


def execute(source: NotebookNode, lesson: str) -> NotebookNode:
    """Run a solution in a kernel. Any error, failed check, failed claim or stderr stops the build."""
    notebook = deepcopy(source)
    folder = {"metadata": {"path": str(SOLUTIONS)}}
    client = Runner(notebook, timeout=900, resources=folder, record_timing=False, coalesce_streams=True)
    try:
        with mock.patch.dict(os.environ, _SETTINGS):
            client.execute()
    except CellExecutionError as error:
        raise GraderError(f"{lesson} failed: {error}") from error
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.output_type == "error" or output.get("name") == "stderr":
                raise GraderError(f"{lesson}, cell {cell.source[:60]!r}: {output.get('evalue') or output.text}")
    return _with_outputs(source, notebook)


def _with_outputs(source: NotebookNode, executed: NotebookNode) -> NotebookNode:
    notebook = deepcopy(source)
    for cell, run in zip(_code_cells(notebook), _code_cells(executed), strict=True):
        # A stored widget has no kernel behind it, and would show as an error.
        cell.outputs = [o for o in run.outputs if not any("widget" in kind for kind in o.get("data", {}))]
        cell.execution_count = run.execution_count
    return notebook


def _read(path: Path) -> NotebookNode | None:
    return nbformat.read(path, 4) if path.is_file() else None


def _code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _code(notebook: NotebookNode) -> list[str]:
    return [cell.source for cell in _code_cells(notebook)]


def _text(notebook: NotebookNode) -> list[Any]:
    return [notebook.metadata, *((c.id, c.cell_type, c.source, c.metadata) for c in notebook.cells)]
