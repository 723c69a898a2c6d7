"""The whole lesson runs with the real models, and every claim in it holds."""

import re

from grader.authoring.executing import execute
from tests.support import CATALOGUE, read_lesson

LESSON = "15_pretrained"


def test_the_solution_runs_once_the_student_agrees():
    notebook = read_lesson(LESSON)
    asking = [cell for cell in notebook.cells if cell.cell_type == "code" and "download=False" in cell.source]
    assert len(asking) == 2
    for cell in asking:
        cell.source = cell.source.replace("download=False", "download=True")
    # An error, a failed check or a failed claim raises here.
    cells = execute(notebook, CATALOGUE.lessons[LESSON]).cells
    printed = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", []))
    assert not re.search("waits for|will wait|the course's", printed), printed
    assert "All 63 steps agree" in printed and "All 153 steps agree" in printed
    assert "Tokyo." in printed
