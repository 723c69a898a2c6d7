"""Plain data: what is left of a value when nothing of the student's code can travel with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.contract.model import Violation
from grader.language import ENGLISH, _, current_language, speaking

MAX_ELEMENTS = 1_000_000
_MAX_DEPTH = 4
_STORABLE = {"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"}


@dataclass(frozen=True)
class Opaque:
    """A value that is not plain data. Only a description of it is kept."""

    # In English, since references hold it and results are compared by it.
    description: str
    translated: str = field(default="", compare=False)


def _opaque(say: Callable[[], str]) -> Opaque:
    with speaking(ENGLISH):
        description = say()
    return Opaque(description, "" if current_language() == ENGLISH else say())


def dtype_name(value: Tensor | np.ndarray) -> str:
    """Return the dtype as NumPy spells it, such as "float32", for a tensor too."""
    return str(value.dtype).removeprefix("torch.")


def snapshot(value: Any, depth: int = 0) -> Any:
    """Return a copy of `value` as plain data, on the CPU."""
    if isinstance(value, Tensor | np.ndarray):
        return _snapshot_array(value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return None
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, list | tuple) and depth < _MAX_DEPTH and len(value) <= MAX_ELEMENTS:
        items = [snapshot(item, depth + 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict) and depth < _MAX_DEPTH and len(value) <= MAX_ELEMENTS:
        return {snapshot(key, depth + 1): snapshot(item, depth + 1) for key, item in value.items()}
    return _opaque(lambda: describe(value))


def _snapshot_array(value: Tensor | np.ndarray) -> Any:
    if (value.numel() if isinstance(value, Tensor) else value.size) > MAX_ELEMENTS:
        raise Violation(
            "result-too-large", _("Your code returned {what}, far more than is asked for.").format(what=describe(value))
        )
    if dtype_name(value) not in _STORABLE:
        return _opaque(lambda: _("{what} and dtype {dtype}").format(what=describe(value), dtype=dtype_name(value)))
    if isinstance(value, np.ndarray):
        return np.array(value, order="C")
    if value.layout != torch.strided or value.is_meta:
        return _opaque(lambda: _("a sparse or empty tensor"))
    plain = value.detach() if type(value) is Tensor else value.detach().as_subclass(Tensor)
    return plain.to("cpu", copy=True, memory_format=torch.contiguous_format)


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """Return a copy of nested lists, tuples and dicts, with `change` applied to each tensor."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: map_tensors(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_tensors(item, change) for item in value)
    return value


def leaves(value: Any) -> Iterator[Any]:
    """Yield all that nested lists, tuples and dicts hold."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def describe(value: Any) -> str:
    """Say what kind of thing `value` is: "a tensor of shape (2, 3)"."""
    if isinstance(value, Opaque):
        return value.translated or value.description
    if isinstance(value, Tensor):
        return _("a tensor of shape {shape}").format(shape=tuple(value.shape))
    if isinstance(value, np.ndarray):
        return _("a NumPy array of shape {shape}").format(shape=tuple(value.shape))
    if value is None:
        return "None"
    kind = type(value).__name__
    what = (_("an {type}") if kind[0].lower() in "aeiou" else _("a {type}")).format(type=kind)
    return (
        _("{what} of length {count}").format(what=what, count=len(value)) if isinstance(value, list | tuple) else what
    )
