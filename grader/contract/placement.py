"""Finding, on a CPU, the tensors that would be on the wrong device on a GPU.

Inputs, parameters and buffers would move to the GPU, and so would whatever is computed from them or made with
`device=`. Such tensors carry a mark. An operator that mixes marked and unmarked tensors would fail there.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from grader.contract.student_lines import current_line
from grader.language import N_, _

_MARK = "_follows_the_device"
# These take only a shape, an index or values to copy from their other arguments, which may stay on the CPU.
_FOLLOW_FIRST = {"view_as", "expand_as", "reshape_as", "copy_", "__setitem__", "__set__"}
_MIXED = N_(
    "a tensor made on the default device meets one that follows the input. Pass `device=` when "
    "you make it, or register it as a buffer"
)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, nn.Module):
        yield from chain(value.parameters(), value.buffers())
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Tensor | nn.Module | list | tuple):
                yield from _tensors(item)


def _marked(tensor: Tensor) -> bool:
    return _MARK in tensor.__dict__


def _is_untraceable(tensor: Tensor) -> bool:
    """nn.Parameter and torch.func wrap a tensor unseen. The latter's wrappers have no memory of their own."""
    try:
        tensor.data_ptr()
    except RuntimeError:
        return True
    return isinstance(tensor, nn.Parameter)


def mark_on_device(value: Any) -> None:
    """Declare that the tensors in `value` would be on the GPU."""
    for tensor in _tensors(value):
        tensor.__dict__[_MARK] = True


class Placement:
    """Follows the marks through an answer's calls, and keeps the first fault."""

    def __init__(self) -> None:
        self.fault = ""
        self._given_a_device = self._lost_track = False

    def start(self, function: Any, args: dict[str, Any]) -> None:
        given = [function, *args.values()]
        mark_on_device(given)
        self._given_a_device = "device" in args or any(True for _ in _tensors(given))

    def finish(self, result: Any) -> None:
        returned = [] if isinstance(result, nn.Module) else _tensors(result)
        if self._given_a_device and any(not _marked(tensor) for tensor in returned):
            self._report(_("the result would stay on the CPU. Make it on the device that you were given"))

    def follow(self, name: str, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        """Pass the mark on to an operator's result, and return that."""
        values = [*args, *kwargs.values()]
        tensors = list(_tensors(values))
        self._lost_track = self._lost_track or any(not _marked(t) and _is_untraceable(t) for t in tensors)
        if name == "cpu" or (name == "to" and any(isinstance(value, str) for value in values)):
            # Here this is the very tensor that went in, which must keep its own mark.
            return result.view_as(result)
        if name == "numpy" and _marked(tensors[0]):
            self._report(_("`.numpy()` cannot read a tensor there. Stay in torch"))
        elif self._lands_on_device(name, values, kwargs, tensors):
            mark_on_device(result)
        return result

    def _lands_on_device(self, name: str, values: list[Any], kwargs: dict[str, Any], tensors: list[Tensor]) -> bool:
        if isinstance(kwargs.get("device"), torch.device):
            return True
        if name in ("to", "type_as"):
            return any(isinstance(value, torch.device) for value in values) or _marked(tensors[-1])
        if not any(map(_marked, tensors)):
            return False
        if name in _FOLLOW_FIRST or name.startswith("new_") or (name == "__getitem__" and _marked(tensors[0])):
            return _marked(tensors[0])
        if any(tensor.dim() > 0 and not _marked(tensor) for tensor in tensors):
            self._report(_(_MIXED))
        return True

    def _report(self, cause: str) -> None:
        if not (self.fault or self._lost_track):
            where = f" ({line})" if (line := current_line()) else ""
            self.fault = _("This would break on a GPU{where}: {cause}. It costs no points on a CPU.").format(
                where=where, cause=cause
            )
