"""Twists for edges: each number in turn 0, and each axis in turn of length 1."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from grader.authoring.twists.bench import Bench, Twist
from grader.authoring.twists.sizes import Links, Place, sizes_of
from grader.authoring.twists.state import with_value
from grader.checking.judge.compare import compare
from grader.contract import Case, twists
from grader.contract.plain import leaves

# So far apart, in tolerances, that no rounding decides whether 0 was taken for absent.
_CLEARLY = 30


def zero_twists(bench: Bench) -> Iterator[Twist | None]:
    seen: dict[tuple[str, str], list[float]] = {}
    for case in bench.written:
        for part in ("args", "init"):
            for name, value in (getattr(case, part) or {}).items():
                if type(value) in (int, float) and name not in bench.exercise.no_edges:
                    seen.setdefault((part, name), []).append(value)
    for (part, name), values in seen.items():
        zeroed = (with_value(base, part, name, type(values[0])(0)) for base in bench.bases if getattr(base, part))
        cases = (replace(case, twist=twists.ZERO, about=name) for case in zeroed)
        telling = (bench.twist(case, changed=True) for case in cases if _tells(bench, case, part, name))
        yield None if 0 in values else next(filter(None, telling), None)


def _tells(bench: Bench, case: Case, part: str, name: str) -> bool:
    """Say whether the result at 0 is another than without the argument. A 0 that takes weights away is no value."""
    if not (at_zero := bench.results(case)) or at_zero[0].weights is not case.weights:
        return False
    others: Any = {part: {key: value for key, value in getattr(case, part).items() if key != name}}
    absent = bench.results(replace(case, **others)) or bench.results(with_value(case, part, name, -1))
    return not absent or bool(compare(absent[1], at_zero[1], _CLEARLY * case.tolerance))


def one_twists(bench: Bench, links: Links) -> Iterator[Twist | None]:
    places = {place: None for case in bench.bases for place in sizes_of(case) if _is_argument(place)}
    # The places of length 1 in each case that there is so far.
    done = [_ones(case) for case in bench.written]
    for place in places:
        options = []
        for base in (base for base in bench.bases if sizes_of(base).get(place, 0) > 1):
            group = links.group(base, place)
            # Beside a tensor, a number that is none of its sizes may be a bound on it, like a largest length.
            is_size = any(other.axis for other in group) or not any(other.axis for other in sizes_of(base))
            if is_size and not any(other.path[1] in bench.exercise.no_edges for other in group):
                options.append(replace(links.of_length_one(base, place), twist=twists.ONE, about=place.path[1]))
        for case in sorted(options, key=lambda case: (len(_beside(place, _ones(case))), -_axes(place, case))):
            if any(place in ones and _beside(place, ones) <= _beside(place, _ones(case)) for ones in done):
                break
            if (twist := bench.twist(case, changed=True)) and (place.axis or _changes_a_shape(bench, twist)):
                done.append(_ones(case))
                yield twist
                break


def _changes_a_shape(bench: Bench, twist: Twist) -> bool:
    """Say whether a whole number that became 1 is a size, as opposed to an id or an offset."""
    now, then = (_shapes([it.args, results.recorded]) for it, results in (twist, bench.base_of(twist[0])))
    return bool(twist[0].weights) or sum(shape.count(1) for shape in now) > sum(shape.count(1) for shape in then)


def _shapes(value: Any) -> list[tuple[int, ...]]:
    return [tuple(leaf.shape) for leaf in leaves(value) if hasattr(leaf, "shape")]


def _is_argument(place: Place) -> bool:
    return place.path[0] != "extra" and (len(place.path) == 2 or place.path[2:] == (0,))


def _ones(case: Case) -> set[Place]:
    return {place for place, size in sizes_of(case).items() if size == 1}


def _beside(place: Place, ones: set[Place]) -> set[Place]:
    """Return those of the same tensor, which a mistake could take for each other."""
    return {other for other in ones if other.path == place.path}


def _axes(place: Place, case: Case) -> int:
    return sum(other.path == place.path for other in sizes_of(case))
