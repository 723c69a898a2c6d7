"""Running a solution in a kernel, and saying where it went wrong."""

import os
import re
from copy import deepcopy
from pathlib import Path

from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from grader.authoring.places import LessonError, line_of
from grader.authoring.runner import Runner
from grader.authoring.source import cell_lines, read_lesson
from grader.catalogue import Lesson

_SECONDS = 900


def execute(source: NotebookNode, lesson: Lesson, course: Path | None = None, device: str = "cpu") -> NotebookNode:
    """Run a solution, or some of its cells. Any error, failed check, failed claim or stderr stops the build."""
    notebook, started = deepcopy(source), []
    folder = {"metadata": {"path": str(lesson.solutions)}}
    client = Runner(notebook, timeout=_SECONDS, resources=folder, record_timing=False, coalesce_streams=True)
    # The kernel's own notices are nothing that an author could act on.
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]
    client.on_cell_execute = lambda cell, **_: started.append(cell)
    settings = {
        "GRADER_STRICT": "1",
        "GRADER_DEVICE": device,
        "OMP_NUM_THREADS": "1",
        "GRADER_COURSE": str(course or ""),
    }
    try:
        client.execute(env=os.environ | settings)
    except CellExecutionError:
        pass  # It is among the outputs.
    except (CellTimeoutError, DeadKernelError) as error:
        what = f"ran for over {_SECONDS} seconds" if isinstance(error, CellTimeoutError) else "ended Python"
        raise _mistake(lesson, started[-1], 1, f"this cell {what}.") from None
    for cell in code_cells(notebook):
        for output in cell.outputs:
            if output.output_type == "error":
                raise _raised(lesson, notebook, cell, output)
            if output.get("name") == "stderr":
                raise _mistake(lesson, cell, 1, f"this cell prints a warning: {output.text.strip()}")
    return with_outputs(source, notebook)


def _raised(lesson: Lesson, notebook: NotebookNode, cell: NotebookNode, error: NotebookNode) -> LessonError:
    by_count = {str(each.execution_count): each for each in code_cells(notebook)}
    frames = re.findall(r"Cell In\[(\d+)\], line (\d+)", re.sub(r"\x1b\[[0-9;]*m", "", "".join(error.traceback)))
    count, line = frames[-1] if frames else ("", "1")
    problem = error.evalue if error.ename == "CheckFailed" else f"{error.ename}: {error.evalue}"
    return _mistake(lesson, by_count.get(count, cell), int(line), problem)


def _mistake(lesson: Lesson, cell: NotebookNode, line: int, problem: str) -> LessonError:
    # By its id, since only some of the cells may have run, or a translation of them.
    ids = [each.id for each in read_lesson(lesson).cells]
    start = dict(zip(ids, cell_lines(lesson, len(ids)), strict=True)).get(cell.id, 0)
    return LessonError(lesson.source, line_of(lesson.source, r"\S", start + 1) + line - 1, problem)


def with_outputs(source: NotebookNode, executed: NotebookNode) -> NotebookNode:
    notebook = deepcopy(source)
    for cell, run in zip(code_cells(notebook), code_cells(executed), strict=True):
        # A stored widget has no kernel behind it, and would show as an error.
        cell.outputs = [o for o in run.outputs if not any("widget" in kind for kind in o.get("data", {}))]
        cell.execution_count = run.execution_count
    return notebook


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]
