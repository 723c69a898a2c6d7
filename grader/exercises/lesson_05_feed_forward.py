"""The feed-forward network, in NumPy and as a module, and the GELU activation."""

from collections.abc import Iterator

import torch
from torch import Tensor

from grader.contract import Case, Draw, Exercise, positions_apart, rows_apart

from .activations import run_with_activation

# The tanh approximation is at most 4.7e-4 from the exact GELU.
_GELU_TOLERANCE = 4e-5


def _inputs(draw: Draw) -> Iterator[tuple[str, Tensor, int]]:
    B, T, D = draw.sizes(3)
    yield "a batch of sentences", draw.normal(B, T, D), 2 * D + 3
    n = draw.size(3, 4)
    yield "all axes equally long", draw.normal(n, n, n), n
    # Large enough to show an activation that is capped.
    yield "large inputs, a narrow hidden layer", draw.normal(T + 2, n + 2, std=10), n
    yield "a single vector", draw.normal(n + 1), 3 * n
    yield "four axes", draw.normal(2, 1, T, n), n + 2


def numpy_cases(draw: Draw) -> Iterator[Case]:
    for name, x, d_ff in _inputs(draw):
        D = x.shape[-1]
        w1, w2 = draw.normal(D, d_ff, std=D**-0.5), draw.normal(d_ff, D, std=d_ff**-0.5)
        yield Case(name, {"x": x, "w1": w1, "b1": draw.normal(d_ff), "w2": w2, "b2": draw.normal(D)})


def gelu_cases(draw: Draw) -> Iterator[Case]:
    n = draw.size(3, 6)
    grid = torch.linspace(-6, 6, 4 * n + 1) + draw.uniform(4 * n + 1, low=-0.2, high=0.2)
    yield Case("from -6 to 6", {"x": grid}, tolerance=_GELU_TOLERANCE)
    # Small outputs, so that the tolerance is tight where the approximations are worst.
    yield Case("the dip below zero", {"x": draw.uniform(2, n, 3, low=-3, high=-0.2)}, tolerance=_GELU_TOLERANCE)
    far = draw.uniform(n, low=10, high=100)
    yield Case("zero, and far from it", {"x": torch.stack([-far, torch.zeros(n), far])})


def module_cases(draw: Draw) -> Iterator[Case]:
    for name, x, d_ff in _inputs(draw):
        yield Case(name, {"x": x}, init={"d_model": x.shape[-1], "d_ff": d_ff})
    for activation in ("gelu", "tanh"):
        B, T, D = draw.sizes(3)
        init = {"d_model": D, "d_ff": D + 3, "activation": activation}
        yield Case(f"{activation} as the activation", {"x": draw.normal(B, T, D)}, init=init)


EXERCISES = [
    Exercise("ffn_numpy", numpy_cases, points=2, numpy=True),
    Exercise("gelu", gelu_cases, points=1, banned=("torch.nn.GELU", "gelu")),
    Exercise(
        "FeedForward",
        module_cases,
        points=3,
        driver=run_with_activation,
        probes=(rows_apart("x"), positions_apart("x")),
    ),
]
