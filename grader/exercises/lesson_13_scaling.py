"""Counting parameters, fitting a scaling law, and spending a budget. No case needs a training run."""

from collections.abc import Iterator
from traceback import extract_tb
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from grader.contract import Case, Draw, Exercise, Trial, Violation, run_once
from grader.language import _

_SHAPE = ("vocab_size", "d_model", "n_heads", "d_ff", "n_layers", "max_len")


def shape_cases(draw: Draw) -> Iterator[Case]:
    V, H, Dh, T = draw.size(101, 199, 2), draw.size(3, 6), draw.size(7, 14), draw.size(17, 47, 2)
    D, d_ff, n = H * Dh, draw.size(211, 331, 2), draw.size(7, 12)
    for name, shape in [
        ("all sizes different", (V, D, H, d_ff, n, T)),
        ("one block", (V + 6, D, H, d_ff - 10, 1, T + 4)),
        ("one head", (V - 8, D + 1, 1, d_ff, 2, T)),
        ("an FFN four times as wide as the model", (V, 2 * D, H, 8 * D, 3, 2 * T)),
    ]:
        yield Case(name, dict(zip(_SHAPE, shape, strict=True)))


def _refuse_parameter(*registered: Any) -> NoReturn:
    raise Violation(
        "model-built",
        _(
            "Your code builds a module. That is a good way to test a formula, but GPT-3 would not fit in memory. "
            "Can you get the count from the sizes alone?"
        ),
    )


def run_without_modules(trial: Trial) -> None:
    with register_module_parameter_registration_hook(_refuse_parameter):
        run_once(trial)


def _runs(draw: Draw, count: int, floor: float, scatter: float) -> dict[str, Tensor]:
    """Make up `count` runs of growing size, unevenly spaced, whose losses lie by turns above and below a law."""
    sizes = (draw.number(200, 900) * draw.uniform(count, low=1.5, high=2.5).cumprod(0)).round()
    above_floor = (draw.number(1500, 4000) / sizes) ** draw.number(0.25, 0.45)
    errors = scatter * draw.uniform(count, low=0.3, high=1) * (-1) ** torch.arange(count)
    return {"sizes": sizes, "losses": floor + above_floor * errors.exp()}


def _mixed(draw: Draw, runs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Shuffle the runs, with the last one, which has the lowest loss or nearly, at neither end."""
    order = draw.shuffled(range(len(runs["sizes"]) - 1))
    order.insert(2, len(order))
    return {name: values[order] for name, values in runs.items()}


def fit_cases(draw: Draw) -> Iterator[Case]:
    count, floor = draw.size(5, 8), draw.number(1.2, 2.2)
    yield Case("points exactly on a law, no floor given", _runs(draw, count, 0.0, 0.0))
    yield Case("points exactly on a law with a floor", _runs(draw, count, floor, 0.0) | {"floor": floor})
    yield Case("scattered points", _runs(draw, count + 1, floor, 0.3) | {"floor": floor})
    yield Case("sizes in no order", _mixed(draw, _runs(draw, count, floor, 0.2)) | {"floor": floor})
    yield Case("only two runs", _runs(draw, 2, floor, 0.0) | {"floor": floor})
    twice = _runs(draw, count, floor, 0.2)
    twice["sizes"][1] = twice["sizes"][0]
    yield Case("two runs of the same size", twice | {"floor": floor})
    runs = _mixed(draw, _runs(draw, count, floor, 0.0))
    lowest, second = runs["losses"].sort().values[:2].tolist()
    yield Case("one loss below the floor", runs | {"floor": (lowest + second) / 2}, raises="ValueError")
    yield Case("one loss exactly on the floor", runs | {"floor": lowest}, raises="ValueError")


def floor_cases(draw: Draw) -> Iterator[Case]:
    # Quarters are exact in both precisions.
    count, floor, quarters = draw.size(6, 9), draw.size(5, 10) / 4, torch.arange(16) / 4
    exact = _runs(draw, count, floor, 0.0)
    lowest = exact["losses"].min()
    yield Case("points exactly on a law", exact | {"floors": quarters[quarters < lowest]})
    for name, scatter in [("slightly scattered points", 0.06), ("widely scattered points", 0.2)]:
        runs = _runs(draw, count + 1, floor, scatter)
        yield Case(name, runs | {"floors": torch.linspace(0, runs["losses"].min().item() - 0.02, 120)})
    runs = _runs(draw, count, floor, 0.02)
    runs["losses"][1] += 0.25
    yield Case("one run that went badly", runs | {"floors": torch.linspace(0, floor, 120)})
    yield Case("a law with no floor", _runs(draw, count, 0.0, 0.0) | {"floors": torch.arange(4) / 64})
    yield Case("a single floor to try", exact | {"floors": torch.tensor([floor - 0.5])})
    yield Case("a floor equal to the lowest loss", exact | {"floors": torch.tensor([0.5, floor - 0.25, lowest])})
    unordered = torch.tensor([0.5, lowest + 1, 0, floor, lowest + 0.01, floor - 0.25])
    yield Case("floors in no order, some too high", _mixed(draw, exact) | {"floors": unordered})


def run_in_float64(trial: Trial) -> None:
    """A fit magnifies rounding errors, so right methods agree only in the float64 that the tasks promise."""
    trial.args = {name: v.astype(np.float64) if isinstance(v, np.ndarray) else v for name, v in trial.args.items()}
    run_once(trial)


def run_floor_search(trial: Trial) -> None:
    """Explain a ValueError from `fit_power_law`, which is right to raise it: the fault lies with its caller."""
    try:
        run_in_float64(trial)
    except ValueError as error:
        in_fit = any(frame.name == "fit_power_law" for frame in extract_tb(error.__traceback__))
        if in_fit and trial.args["floors"].max() >= trial.args["losses"].min():
            raise Violation(
                "high-floor-not-skipped",
                _(
                    "`fit_power_law` raised a ValueError, and some floors in this case are not strictly below every "
                    "loss. Does your code skip all of those before it fits?"
                ),
            ) from error
        raise


def budget_cases(draw: Draw) -> Iterator[Case]:
    flops = draw.size(2, 9) * 1e18
    yield Case("the usual ratio", {"flops": flops})
    yield Case("another ratio", {"flops": 1000 * flops, "tokens_per_parameter": draw.number(50, 300)})
    yield Case("fewer tokens than parameters", {"flops": flops, "tokens_per_parameter": draw.number(0.2, 0.7)})
    # Between 4 and 6 parameters, so that rounding shows.
    yield Case("a tiny budget", {"flops": 120 * (draw.choice((18, 19, 21, 22, 28, 29)) + draw.number(0.4, 0.8))})


EXERCISES = [
    Exercise("count_parameters", shape_cases, points=3, driver=run_without_modules, gradients=False),
    Exercise(
        "fit_power_law",
        fit_cases,
        points=3,
        driver=run_in_float64,
        returns=("n0", "alpha"),
        numpy=True,
        gradients=False,
        no_edges=("sizes",),
    ),
    Exercise(
        "best_floor", floor_cases, points=2, driver=run_floor_search, numpy=True, gradients=False, no_edges=("sizes",)
    ),
    Exercise("split_budget", budget_cases, points=2, returns=("n_parameters", "n_tokens"), gradients=False),
]
