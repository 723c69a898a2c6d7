"""Running a lesson on answers whose parameters start as NaN. An experiment that sets its own does not notice."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import nbformat
import torch
from nbformat import NotebookNode
from torch import nn

from grader.authoring.executing import code_cells, execute
from grader.authoring.samples import filled_in, right_answers
from grader.catalogue.loader import installed
from grader.checking.judge.reference import public_reference
from grader.checking.observe.conditions import OBSERVING
from grader.errors import GraderError

_FIRST_CELL = f"from {__name__} import unset_from_now_on\n\nunset_from_now_on()"
_NAN = re.compile(r"\bnan\b", re.IGNORECASE)


def relies_on_initial_weights(name: str) -> list[str]:
    """Return what goes wrong only now: a claim that fails, or cells that show a NaN.

    It is the students' notebook that runs, filled in, so this also tries the claims as they are sealed there.
    """
    lesson = installed().lessons[name]
    notebook = nbformat.v4.to_notebook(filled_in(lesson, right_answers(lesson)))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_FIRST_CELL))
    solved = code_cells(nbformat.read(lesson.solutions / f"{name}.ipynb", 4))
    on_purpose = {cell.id for cell in solved if _shows_nan(cell)}
    try:
        cells = code_cells(execute(notebook, lesson))
    except GraderError as error:
        return [str(error)]
    spoiled = [cell for cell in cells if _shows_nan(cell) and cell.id not in on_purpose]
    return [f"{name}: this cell uses an answer's initial weights:\n{cell.source}" for cell in spoiled]


def _shows_nan(cell: NotebookNode) -> bool:
    return any(_NAN.search(out.get("text") or out.get("data", {}).get("text/plain", "")) for out in cell.outputs)


def unset_from_now_on() -> None:
    """In a kernel: make the constructor of each exercise's class spoil the values that its task leaves open."""

    def on_new_class(made: type[nn.Module]) -> None:
        if made.__name__ in installed().homes and not _has_stated_values(made.__name__):
            made.__init__ = _unsetting(made.__init__)  # type: ignore[method-assign]

    nn.Module.__init_subclass__ = classmethod(on_new_class)  # type: ignore[method-assign, assignment]


def _has_stated_values(name: str) -> bool:
    results = (label for expected in public_reference(installed(), name).expected for label in expected.recorded)
    return any(label.startswith("initial ") for label in results)


def _unsetting(constructor: Callable[..., None]) -> Callable[..., None]:
    @wraps(constructor)
    def construct(module: nn.Module, *args: Any, **kwargs: Any) -> None:
        constructor(module, *args, **kwargs)
        # A norm's ones and zeros are the same in every right answer, and so is a module that it is handed.
        norms = (part for part in module.modules() if type(part).__name__.endswith("Norm"))
        given = (it for it in (*args, *kwargs.values()) if isinstance(it, nn.Module))
        stated = {id(parameter) for part in (*norms, *given) for parameter in part.parameters()}
        for parameter in () if OBSERVING.get() else module.parameters():
            if id(parameter) not in stated:
                parameter.data.fill_(torch.nan)

    return construct
