"""Simple relations between a wrong result and the expected one, which narrow down a mistake that has no name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.checking.judge.compare import compare
from grader.contract import Case
from grader.language import _

# With fewer different values than this, a relation could hold by chance.
_ENOUGH_VALUES = 4
_TOLERANCE = 1e-4
REARRANGED = ("axes-swapped", "values-reordered")


def find_pattern(label: str, got: Any, expected: Any, case: Case) -> tuple[str, str] | None:
    """Return the id of a relation that holds for the whole result, and a sentence about it."""
    if not (isinstance(got, Tensor | np.ndarray) and isinstance(expected, Tensor | np.ndarray)):
        return None
    mine, right = torch.as_tensor(got).double(), torch.as_tensor(expected).double()
    label = _(label)
    found = _of_values(label, mine, right, case) if mine.shape == right.shape else _of_shapes(label, mine, right)
    return next(found, None)


def _same(a: Tensor, b: Tensor) -> bool:
    return compare(a, b, _TOLERANCE) is None


def _of_shapes(label: str, got: Tensor, expected: Tensor) -> Iterator[tuple[str, str]]:
    if got.numel() == expected.numel() and _same(got.squeeze(), expected.squeeze()):
        yield "axis-of-length-one", _("The values are right. Only axes of length 1 are missing, extra or misplaced.")
    if got.dim() == expected.dim():
        for first, second in torch.combinations(torch.arange(got.dim())).tolist():
            if _same(got.transpose(first, second), expected):
                yield (
                    "axes-swapped",
                    _("The values are right, but axes {first} and {second} of your {label} are swapped.").format(
                        first=first, second=second, label=label
                    ),
                )


def _of_values(label: str, got: Tensor, expected: Tensor, case: Case) -> Iterator[tuple[str, str]]:
    if not expected.isfinite().all():
        return
    if not got.isfinite().all():
        yield (
            "not-finite",
            _("There is NaN or infinity in your {label}. Where could 0/0, ∞ - ∞, 0 × ∞ or an overflow arise?").format(
                label=label
            ),
        )
    if expected.unique().numel() < _ENOUGH_VALUES:
        return
    if got.unique().numel() == 1:
        yield (
            "constant-result",
            _("Every element of your {label} is {value:.4g}. Is it made, and then never filled or computed?").format(
                label=label, value=got.flatten()[0] + 0
            ),
        )
    for name, given in case.args.items():
        if isinstance(given, Tensor) and given.shape == got.shape and given.is_floating_point():
            if _same(got, given.double()):
                yield (
                    "input-returned",
                    _("Your {label} is `{name}` itself, unchanged. Is a result computed and then not used?").format(
                        label=label, name=name
                    ),
                )
            for sign, sentence in (
                (1, _("Your {label} is the expected one plus `{name}`. How often should it be added?")),
                (-1, _("Your {label} is the expected one minus `{name}`. How often should it be added?")),
            ):
                if _same(got, expected + sign * given.double()):
                    yield "input-miscounted", sentence.format(label=label, name=name)
    factor, offset = float((got * expected).sum() / expected.square().sum()), float((got - expected).mean())
    if abs(factor) > 1e-6 and _same(got / factor, expected):
        yield (
            "off-by-a-factor",
            _("Every element of your {label} is {factor:.4g} times the expected one. Which factor is that?").format(
                label=label, factor=factor
            ),
        )
    if _same(got - offset, expected):
        yield (
            "off-by-a-constant",
            _("Every element of your {label} is off by {offset:.4g}. Where is that added?").format(
                label=label, offset=offset
            ),
        )
    if _same(got.flatten().sort().values, expected.flatten().sort().values):
        yield (
            "values-reordered",
            _("Your {label} has the right numbers in the wrong places. Which step rearranges them?").format(
                label=label
            ),
        )
