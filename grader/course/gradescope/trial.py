"""The last step of the bundle's set-up, so that a broken image fails then and not at the deadline."""

import json
import sys
from pathlib import Path
from typing import Any

import torch

from grader.course.gradescope.run import lesson_of_bundle, results_for
from grader.course.store.folder import Course
from grader.errors import GraderError
from grader.scratch import scratch_folder


def try_out(source: Path) -> str:
    """Grade the solution, and a notebook in which every answer is wrong. `source` is the unpacked bundle."""
    weight = torch.ones(1, requires_grad=True)
    weight.grad = torch.ones(1)
    torch.optim.AdamW([weight]).step()
    assignment = Course(source / "course").assignments[lesson_of_bundle(source)]
    right = assignment.current(solved=True).notebook
    cells = [
        cell | {"source": f"def {cell['id']}(*args, **kwargs):\n    return 'wrong'"}
        if cell["id"] in assignment.exercises
        else cell
        for cell in assignment.current().notebook["cells"]
    ]
    for notebook, kind, expected in ((right, "right", "passed"), (right | {"cells": cells}, "wrong", "failed")):
        page = _graded(source, notebook)
        odd = [f"{test['name']}: {test['output']}" for test in page["tests"] if test["status"] != expected]
        if odd or len(page["tests"]) != len(assignment.exercises):
            raise GraderError("\n".join([f"This image does not grade {kind} answers as {kind}.", *odd, page["output"]]))
    return f"The autograder works: each of the {len(assignment.exercises)} solutions passes, and a wrong answer fails."


def _graded(source: Path, notebook: dict[str, Any]) -> dict[str, Any]:
    with scratch_folder() as submission:
        Path(submission, "trial.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
        return results_for(source, Path(submission))


if __name__ == "__main__":
    try:
        print(try_out(Path(sys.argv[1])))
    except GraderError as error:
        sys.exit(str(error))
