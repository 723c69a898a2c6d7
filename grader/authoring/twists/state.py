"""Twists for state: what an answer keeps between calls, shares between instances, or does only in train mode."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from grader.authoring.twists.bench import Bench, Twist
from grader.authoring.twists.sizes import PARTS, Links, resized, sizes_of
from grader.contract import Case, twists
from grader.contract.plain import leaves, map_tensors


def state_twists(bench: Bench, links: Links) -> Iterator[Twist | None]:
    bases, covered = sorted(bench.bases, key=_richness, reverse=True), set[str]()
    # An answer is told of the first twist that it fails, so those with fewer causes come first.
    if inspect.isclass(bench.solution) and issubclass(bench.solution, nn.Module):
        yield _first(bench, (replace(base, twist=twists.TRAIN, in_training=True) for base in bases))
    for base in bases:
        new = _given(base) - covered
        if base.init is not None and (not covered or new & set(base.init)):
            shared = replace(base, twist=twists.SHARED, rehearsals=_other_instances(bench, base))
            # A rate of dropout that is shared shows only in train mode.
            yield _first(bench, [replace(shared, in_training=True), shared])
        covered |= new
        for name, other in _neighbours(bench, links, base) if new else ():
            if name in new:
                yield bench.twist(replace(base, twist=twists.KEPT, about=name, rehearsals=[_changes(base, other)]))
        yield from _without_options(bench, base, new)


def _first(bench: Bench, cases: Iterable[Case]) -> Twist | None:
    return next(filter(None, map(bench.twist, cases)), None)


def _given(case: Case) -> set[str]:
    return {name for name, value in (case.args | (case.init or {})).items() if value is not None}


def _richness(case: Case) -> tuple[int, int]:
    return len(_given(case)), -sum(size == 1 for size in sizes_of(case).values())


def _changes(base: Case, other: Case) -> dict[str, Any]:
    return {part: getattr(other, part) for part in PARTS if not _same(getattr(other, part), getattr(base, part))}


def _same(a: Any, b: Any) -> bool:
    mine, theirs = list(leaves(a)), list(leaves(b))
    return len(mine) == len(theirs) and all(
        x is y if isinstance(x, Tensor) or isinstance(y, Tensor) else x == y for x, y in zip(mine, theirs, strict=True)
    )


def _neighbours(bench: Bench, links: Links, base: Case) -> Iterator[tuple[str, Case]]:
    """Yield cases that differ from `base` in one respect, each with the argument that this is about."""
    groups = {
        links.group(base, place): (place.path[1], size)
        for place, size in reversed(sizes_of(base).items())
        if place.axis and place.path[0] == "args" and len(place.path) <= 3 and size > 1
    }
    for group, (name, size) in reversed(groups.items()):
        shorter = (resized(base, group, less) for less in (size - 1, size - 2, size // 2) if less > 0)
        if other := next(filter(bench.runs, shorter), None):
            yield name, other
    done = {place.path for group in groups for place in group if place.axis is None}
    # No cache is keyed on the values of floats, so one twist does for all of them.
    floats = {name: map_tensors(value, _moved) for name, value in base.args.items() if _holds_floats(value)}
    if floats and bench.runs(moved := replace(base, args=base.args | floats)):
        yield list(floats)[-1], moved
    done |= {("args", name) for name in floats}
    for part in ("args", "init"):
        for name, value in (getattr(base, part) or {}).items():
            options = () if (part, name) in done else _other_values(bench, part, name, value)
            if other := next(filter(bench.runs, (with_value(base, part, name, it) for it in options)), None):
                yield name, other


def _holds_floats(value: Any) -> bool:
    return any(isinstance(leaf, Tensor) and leaf.is_floating_point() for leaf in leaves(value))


def with_value(case: Case, part: str, name: str, value: Any) -> Case:
    return replace(case, **{part: getattr(case, part) | {name: value}})


def _other_values(bench: Bench, part: str, name: str, value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [other for other in (value - 1, value + 1, value - 2, 2 * value) if other not in (0, value)]
    if isinstance(value, float):
        return [value / 2 or 0.25, 2 * value or 1.0]
    if any(isinstance(leaf, Tensor) for leaf in leaves(value)):
        return [] if _same(moved := map_tensors(value, _moved), value) else [moved]
    elsewhere = [(getattr(case, part) or {}).get(name) for case in bench.written]
    return [other for other in elsewhere if other is not None and not _same(other, value)]


def _moved(tensor: Tensor) -> Tensor:
    """Other values of the same kind: ids stay in range, and each row of a mask keeps as much."""
    return tensor * 0.75 if tensor.is_floating_point() else tensor.roll(1, -1) if tensor.dim() else tensor


def _without_options(bench: Bench, base: Case, new: set[str]) -> Iterator[Twist | None]:
    """A call without its optional arguments, right after one with them."""
    fewest = min(bench.written, key=lambda case: len(case.args)).args
    if dropped := [name for name in base.args if name not in fewest and name in new]:
        args = {name: value for name, value in base.args.items() if name in fewest}
        case = replace(base, args=args, twist=twists.KEPT, about=dropped[0], rehearsals=[{"args": base.args}])
        yield bench.twist(case, changed=True)


def _other_instances(bench: Bench, base: Case) -> list[dict[str, Any]]:
    """A twin, which may share parameters by mistake, and then one that differs in as many arguments as it can."""
    other, given = base, base.init or {}
    elsewhere = {name: value for case in bench.written for name, value in (case.init or {}).items()}
    for name, value in (elsewhere | given).items():
        values = _other_values(bench, "init", name, value) if name in given else [value]
        options = (with_value(other, "init", name, it) for it in values)
        other = next(filter(bench.constructs, options), other)
    return [{}, {"init": other.init}]
