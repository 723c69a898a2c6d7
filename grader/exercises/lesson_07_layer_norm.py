"""Layer normalisation, in NumPy and as a module."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from grader.contract import Case, Draw, Exercise, positions_apart, rows_apart

from .drivers import with_initial_values

BUILT_IN_NORMS = ("layer_norm", "group_norm", "instance_norm", "batch_norm", "rms_norm", "fused_rms_norm")


def _inputs(draw: Draw) -> Iterator[tuple[str, Tensor, dict[str, Any]]]:
    B, T, D = draw.sizes(3, low=3)
    own_scale = draw.uniform(B, T, 1, low=0.5, high=4)
    yield ("each token has its own mean and scale", (draw.normal(B, T, D) + draw.normal(B, T, 1)) * own_scale, {})
    yield "all axes equally long", draw.normal(D, D, D, mean=1, std=2), {}
    # Only a variance near eps shows where eps is added.
    yield "nearly constant rows", draw.normal(B, T, D, std=0.004), {}
    yield "another eps", draw.normal(B, T, D), {"eps": draw.number(0.2, 0.6)}
    yield "a single vector", draw.normal(D + 2, mean=-1), {}
    yield "four axes", draw.normal(2, 1, T, D + 1), {}


def numpy_cases(draw: Draw) -> Iterator[Case]:
    for name, x, options in _inputs(draw):
        gamma, beta = draw.uniform(x.shape[-1], low=0.5, high=2), draw.normal(x.shape[-1])
        yield Case(name, {"x": x, "gamma": gamma, "beta": beta, **options})


def module_cases(draw: Draw) -> Iterator[Case]:
    for name, x, options in _inputs(draw):
        yield Case(name, {"x": x}, init={"d_model": x.shape[-1], **options})


EXERCISES = [
    Exercise("layer_norm_numpy", numpy_cases, points=2, numpy=True),
    Exercise(
        "LayerNorm",
        module_cases,
        points=3,
        driver=with_initial_values("weight", "bias"),
        probes=(rows_apart("x"), positions_apart("x")),
        banned=("torch.nn.LayerNorm", *BUILT_IN_NORMS),
    ),
]
