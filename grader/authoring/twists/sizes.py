"""Which of a case's axes and numbers are one and the same size, and making that size smaller."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from grader.contract import Case

PARTS = ("args", "init", "extra")


class Place(NamedTuple):
    # One of PARTS, the argument's name, and any keys or indices inside it.
    path: tuple[Any, ...]
    # Counted from the right, as broadcasting does. None for a whole number.
    axis: int | None


def sizes_of(case: Case) -> dict[Place, int]:
    return {place: size for part in PARTS for place, size in _sizes(getattr(case, part), (part,))}


def _sizes(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[Place, int]]:
    if isinstance(value, Tensor):
        yield from ((Place(path, axis), value.shape[axis]) for axis in range(-value.dim(), 0))
    elif type(value) is int and len(path) == 2:
        yield Place(path, None), value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _sizes(item, (*path, key))


class Links:
    """Two places hold the same size unless some case, of many that were drawn, shows them to differ."""

    def __init__(self, drawn: Sequence[Case]) -> None:
        self._drawn = [case for case in drawn if not case.raises]
        self._seen = list(map(sizes_of, self._drawn))

    def of_length_one(self, case: Case, place: Place) -> Case:
        """Return the case with that size 1, and with what may count along it or index it brought into range."""
        case = resized(case, self.group(case, place), 1)
        pairs = [(it.args, sizes[place]) for it, sizes in zip(self._drawn, self._seen, strict=True) if place in sizes]
        args = dict(case.args)
        for name, value in case.args.items():
            given = [(others[name], size) for others, size in pairs if type(others.get(name)) is type(value)]
            if type(value) is int and all(number <= size for number, size in given):
                args[name] = min(value, 1)
            elif getattr(value, "dtype", None) == torch.int64 and all((ids < size).all() for ids, size in given):
                args[name] = torch.zeros_like(value)
        return replace(case, args=args)

    def group(self, case: Case, place: Place) -> frozenset[Place]:
        sizes = sizes_of(case)
        return frozenset(other for other, size in sizes.items() if size == sizes[place] and self._agree(place, other))

    def _agree(self, a: Place, b: Place) -> bool:
        # An axis of length 1 may just be there to broadcast.
        return all(len({sizes.get(a, 1), sizes.get(b, 1)} - {1}) <= 1 for sizes in self._seen)


def resized(case: Case, group: frozenset[Place], size: int) -> Case:
    return replace(case, **{part: _resized(getattr(case, part), (part,), group, size) for part in PARTS})


def _resized(value: Any, path: tuple[Any, ...], group: frozenset[Place], size: int) -> Any:
    if isinstance(value, dict):
        return {key: _resized(item, (*path, key), group, size) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_resized(item, (*path, key), group, size) for key, item in enumerate(value))
    if not isinstance(value, Tensor):
        return size if Place(path, None) in group else value
    for axis in (axis for axis in range(-value.dim(), 0) if Place(path, axis) in group):
        value = value.narrow(axis, 0, size).clone(memory_format=torch.contiguous_format)
        if value.dtype == torch.bool and axis == -1:
            # Most tasks leave open what a mask does that keeps nothing.
            value[..., 0] |= ~value.any(-1)
    return value
