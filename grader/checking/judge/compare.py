"""Comparing one plain value with the reference, and saying where they part."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from grader.contract.plain import describe, dtype_name
from grader.language import _


@dataclass(frozen=True)
class Difference:
    # "type", "shape", "dtype" or "values".
    kind: str
    detail: str
    # The largest error, on the scale of the tolerances.
    error: float = math.inf
    # The dtype that was expected, if that is what differs.
    dtype: str = ""
    # The element that is furthest off.
    index: tuple[int, ...] = ()


def _numbers(value: Tensor | np.ndarray) -> np.ndarray:
    return np.asarray(value.numpy() if isinstance(value, Tensor) else value, dtype=np.float64)


def _errors(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return each element's error, relative to its own size plus the typical size of the whole (at least 1)."""
    finite = np.isfinite(expected)
    size = np.abs(np.where(finite, expected, 0))
    with np.errstate(all="ignore"):
        # Squares of a mistake's huge results would overflow, and everything would then be near enough to them.
        largest = max(1.0, float(np.max(size, initial=0)))
        typical = max(1.0, largest * float(np.sqrt(np.mean((size / largest) ** 2))))
        errors = np.abs(got - expected) / (typical + size)
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def compare(got: Any, expected: Any, tolerance: float, dtype: str | None = None) -> Difference | None:
    """Return how `got` differs, if it does. With `dtype`, what is float64 in `expected` must have that dtype."""
    if isinstance(expected, Tensor | np.ndarray):
        return _compare_arrays(got, expected, tolerance, dtype)
    if type(got) is not type(expected) and (type(got), type(expected)) != (int, float):
        return Difference("type", _mismatch(describe(expected), describe(got)))
    if isinstance(expected, list | tuple):
        return _compare_sequences(got, expected, tolerance, dtype)
    if isinstance(expected, dict):
        return _compare_dicts(got, expected, tolerance, dtype)
    if isinstance(expected, float):
        error = float(_errors(np.array(float(got)), np.array(expected)))
        return Difference("values", _contrast(got, expected), error) if error > tolerance else None
    return None if got == expected else Difference("values", _mismatch(f"{expected!r:.200}", f"{got!r:.200}"))


def _compare_sequences(got: Any, expected: Any, tolerance: float, dtype: str | None) -> Difference | None:
    if len(got) != len(expected):
        return Difference(
            "shape", _("expected {expected} items, got {got}").format(expected=len(expected), got=len(got))
        )
    return _compare_items(enumerate(zip(got, expected, strict=True)), tolerance, dtype)


def _compare_dicts(got: Any, expected: Any, tolerance: float, dtype: str | None) -> Difference | None:
    if missing := [key for key in expected if key not in got]:
        return Difference("values", _("the key {key:.200} is missing").format(key=repr(missing[0])))
    if extra := [key for key in got if key not in expected]:
        return Difference("values", _("the key {key:.200} should not be there").format(key=repr(extra[0])))
    return _compare_items(((repr(key), (got[key], expected[key])) for key in expected), tolerance, dtype)


def _compare_items(
    pairs: Iterable[tuple[object, tuple[Any, Any]]], tolerance: float, dtype: str | None
) -> Difference | None:
    found = [(index, difference) for index, pair in pairs if (difference := compare(*pair, tolerance, dtype))]
    if not found:
        return None
    index, worst = max(found, key=lambda item: item[1].error)
    return replace(worst, detail=_("item {index}: {detail}").format(index=index, detail=worst.detail))


def _compare_arrays(got: Any, expected: Any, tolerance: float, dtype: str | None) -> Difference | None:
    if not isinstance(got, Tensor if isinstance(expected, Tensor) else np.ndarray):
        return Difference("type", _mismatch(describe(expected), describe(got)))
    if got.shape != expected.shape:
        return Difference(
            "shape",
            _("expected shape {expected}, got {got}").format(expected=tuple(expected.shape), got=tuple(got.shape)),
        )
    stored = dtype_name(expected)
    if dtype and dtype_name(got) != (wanted := dtype if stored == "float64" else stored):
        return Difference("dtype", _mismatch(wanted, dtype_name(got)), dtype=wanted)
    if 0 in expected.shape:
        return None
    exact = not stored.startswith("float")
    mine, right, allowed = _numbers(got), _numbers(expected), 0 if exact else tolerance
    # No error is larger than the plain difference, which is much quicker to find.
    with np.errstate(all="ignore"):
        if np.abs(mine - right).max() <= allowed or (errors := _errors(mine, right)).max() <= allowed:
            return None
    index = tuple(int(axis) for axis in np.unravel_index(errors.argmax(), errors.shape))
    detail = _contrast(got[index].item(), expected[index].item())
    if index:
        detail = _("at {index}: {detail}").format(index=list(index), detail=detail)
    return Difference("values", detail, math.inf if exact else float(errors.max()), index=index)


def _contrast(got: Any, expected: Any) -> str:
    if not isinstance(expected, float):
        return _mismatch(expected, got)
    digits = next((n for n in range(4, 10) if f"{expected:.{n}g}" != f"{got:.{n}g}"), 10)
    return _mismatch(f"{expected:.{digits}g}", f"{got:.{digits}g}")


def _mismatch(expected: object, got: object) -> str:
    return _("expected {expected}, got {got}").format(expected=expected, got=got)
