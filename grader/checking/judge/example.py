"""Showing one failing case: its inputs, the numbers that differ, and a picture of the same."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.checking.judge.compare import compare
from grader.checking.judge.faults import Fault, result_fault
from grader.checking.judge.reference import Expected
from grader.checking.judge.twisted import has_unseen_inputs
from grader.checking.observe.observation import CaseRun
from grader.checking.observe.sketches import numbers_of
from grader.contract import Case, Exercise
from grader.contract.plain import Opaque, leaves
from grader.language import _

# What can be worked by hand: the numbers of all the inputs, and those of one row of a result.
_FEW, _ROW = 24, 10
# In characters: an argument that fits into a headline, and a value that gets a line of its own.
_BRIEF, _LINE = 40, 200


def size_of(case: Case) -> int:
    return len(numbers_of([case.args, case.weights, case.extra]))


def describe_case(case: Case) -> str:
    def shown(name: str, value: Any) -> str:
        if isinstance(value, Tensor):
            return _("{name} of shape {shape}").format(name=name, shape=tuple(value.shape))
        return f"{name}={value!r}" if _is_brief(value) else ""

    given = [shown(name, value) for name, value in [*(case.init or {}).items(), *case.args.items()]]
    # The name may well speak of the sizes that a twist has changed.
    name = "" if has_unseen_inputs(case) else _('case "{name}"').format(name=_(case.name))
    return ", ".join(filter(None, [name, *given]))


def _is_brief(value: Any) -> bool:
    return isinstance(value, int | float | str) and len(repr(value)) <= _BRIEF


def _can_be_read(value: Any) -> bool:
    """Say whether this is a string, or a list, tuple or dict of strings and whole numbers, that fits on a line."""
    exact = isinstance(value, str | list | tuple | dict) and all(isinstance(it, str | int) for it in leaves(value))
    keys = value if isinstance(value, dict) else ()
    return exact and not any(isinstance(key, Opaque) for key in leaves(list(keys))) and len(repr(value)) <= _LINE


def written_out(case: Case, expected: Expected, run: CaseRun, fault: Fault) -> list[str]:
    """Return the inputs and both results of a case in plain Python, so that it can be tried in a new cell."""
    if fault.kind == "shortcut" or not all(_is_brief(it) or _can_be_read(it) for it in case.args.values()):
        return []
    lines = [f"{name} = {value!r}" for name, value in case.args.items() if not _is_brief(value)]
    right, got = expected.recorded.get(fault.label), run.recorded.get(fault.label)
    if case.args and _can_be_read(right) and _can_be_read(got) and not isinstance(right, str):
        lines.append(_("{name} should be {numbers}").format(name=_(fault.label), numbers=repr(right)))
        lines.append(_("{name} is {numbers}").format(name=_(fault.label), numbers=repr(got)))
    return lines


def pictured(exercise: Exercise, case: Case, expected: Expected, run: CaseRun, fault: Fault) -> Fault:
    """Return the fault in the result that gets a picture, if it has one too, so that the text is about that."""
    label = exercise.picture or ""
    if fault.kind == "values" and fault.label not in ("", label) and label in expected.recorded:
        got, right = run.recorded.get(label), expected.recorded[label]
        if (difference := compare(got, right, case.tolerance, run.dtype)) and difference.kind == "values":
            return result_fault(label, got, right, difference, run.dtype)
    return fault


def worked_numbers(case: Case, expected: Expected, run: CaseRun, fault: Fault) -> list[str]:
    """Return the inputs if they are few, and the row that holds the cited element if it is short."""
    if fault.kind != "values" or not fault.label:
        return []
    tensors = {name: value for name, value in (case.args | case.weights).items() if isinstance(value, Tensor)}
    lines = [f"{name} = {_listed(value)}" for name, value in tensors.items() if size_of(case) <= _FEW]
    right, got, row = expected.recorded[fault.label], run.recorded[fault.label], fault.index[:-1]
    if isinstance(right, Tensor | np.ndarray) and fault.index and 1 < right.shape[-1] <= _ROW:
        name = _place(fault.label, row)
        lines.append(_("{name} should be {numbers}").format(name=name, numbers=_listed(right[row])))
        lines.append(_("{name} is {numbers}").format(name=name, numbers=_listed(got[row])))
    return lines


def _listed(value: Any) -> str:
    items = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(items, list):
        return f"[{', '.join(map(_listed, items))}]"
    return f"{items + 0:.4g}" if isinstance(items, float) else str(items)


def _place(label: str, index: tuple[int, ...]) -> str:
    return f"{_(label)}{list(index) if index else ''}"


def picture(exercise: Exercise, expected: Expected, run: CaseRun, fault: Fault) -> Any:
    """Return the matrix that holds the cited element: that of the last two axes which are longer than 1."""
    if fault.kind != "values" or fault.label != exercise.picture or not fault.index:
        return None
    if not isinstance(expected.recorded[fault.label], Tensor | np.ndarray):
        return None
    want, got = (torch.as_tensor(results[fault.label]).double() for results in (expected.recorded, run.recorded))
    longer = [axis for axis, size in enumerate(want.shape) if size > 1]
    drawn = sorted([*longer[::-1], *(axis for axis in reversed(range(want.dim())) if axis not in longer)][:2])
    where = tuple(slice(None) if axis in drawn else index for axis, index in enumerate(fault.index))
    name = f"{_(fault.label)}[{', '.join(':' if isinstance(it, slice) else str(it) for it in where)}]"
    cited = (0, *(fault.index[axis] for axis in drawn))[-2:]
    return torch.atleast_2d(want[where]), torch.atleast_2d(got[where]), name, cited
