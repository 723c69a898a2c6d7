"""A few numbers that stand for a whole result, so that thousands of wrong results can be stored and searched."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from grader.contract.plain import leaves

NO_FORM = 0
# With fewer different values than this, two results could be equal by chance.
_ENOUGH_VALUES = 4


def numbers_of(value: Any) -> np.ndarray:
    found = [np.asarray(leaf, np.float64).ravel() for leaf in leaves(value) if _is_numeric(leaf)]
    return np.concatenate(found) if found else np.zeros(0)


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | np.ndarray | float) or (isinstance(leaf, int) and abs(leaf) < 2**1000)


def sketch(value: Any) -> tuple[int, np.ndarray]:
    """Return a code for a plain value's shapes, texts and infinities, and two mixtures of its numbers."""
    numbers = numbers_of(value)
    finite = np.isfinite(numbers)
    form = [tuple(np.shape(leaf)) if _is_numeric(leaf) else repr(leaf) for leaf in leaves(value)]
    code = zlib.crc32(repr(form).encode(errors="replace") + np.packbits(finite).tobytes()) % 255 + 1
    # One huge element must not drown the others.
    return code, _directions(len(numbers)) @ np.arcsinh(np.where(finite, numbers, 0))


@lru_cache(maxsize=256)
def _directions(count: int) -> np.ndarray:
    steps = np.arange(1, count + 1)
    return np.cos(np.outer([0.37, 1.13], steps**2) + steps) * np.sqrt(2 / max(count, 1))


def is_rich(value: Any) -> bool:
    """Say whether another computation is most unlikely to give this value too."""
    numbers = numbers_of(value)
    numbers = np.unique(numbers[np.isfinite(numbers)].round(4))
    fractions = numbers[np.abs(numbers * 64 - np.round(numbers * 64)) > 0.01]
    return len(numbers) >= 3 * _ENOUGH_VALUES or len(fractions) >= _ENOUGH_VALUES


def outline(tensor: Tensor) -> list[float]:
    """Return what stays of a tensor however it is reshaped or transposed: its size, and two of its moments."""
    values = tensor.detach().double().cpu().nan_to_num(0, 0, 0).asinh()
    return [values.numel(), values.mean().item(), values.abs().sqrt().mean().item()]


def same_outline(a: Any, b: Any) -> bool:
    try:
        return bool(len(a) == len(b) == 3 and a[0] == b[0] and np.allclose(a[1:], b[1:], rtol=0, atol=3e-6))
    except (TypeError, ValueError):
        return False
