"""The check of `dropout` itself, by the structure and the distribution of its outputs."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grader.contract import Case, Draw, Trial, Violation
from grader.language import _

from .chance import check_masks

_REPEATS = 200


def dropout_cases(draw: Draw) -> Iterator[Case]:
    def away_from_zero(*shape: int) -> Tensor:
        # A dropped element must be told from a kept one.
        return draw.uniform(*shape, low=0.5, high=3) * draw.normal(*shape).sign()

    B, T, D = draw.sizes(3, low=3)
    for name, shape, p, training in [
        ("not training", (B, T, D), draw.number(0.3, 0.6), False),
        ("training", (B, T, D), draw.number(0.15, 0.3), True),
        ("training, most are dropped", (T, 1, D), draw.number(0.7, 0.85), True),
        ("training, a single vector", (2 * D + 4,), draw.number(0.3, 0.4), True),
        ("training with p = 0", (B, T, D), 0.0, True),
    ]:
        yield Case(name, {"x": away_from_zero(*shape), "p": p, "training": training})


def sample_dropout(trial: Trial) -> None:
    x, p, training = trial.args.values()
    first = trial.call()
    if not isinstance(first, Tensor) or first.shape != x.shape:
        (trial.sample if training and p else trial.record)("output", first)
        return
    if not training and (first == 0).any():
        if torch.equal(trial.call(x=x, p=p, training=True), x):
            raise Violation(
                "training-flag-reversed",
                _(
                    "Elements are dropped with training=False, and none with training=True. Which way round is "
                    "your test?"
                ),
            )
        raise Violation("dropout-in-eval", _("Elements are dropped although training=False. Where do you test it?"))
    if p == 0 or not training:
        trial.record("output", first)
        trial.differentiate(first)
        return
    trial.sample("output", first)
    trial.sample("repeated outputs", torch.stack([trial.answer(x.clone(), p, training) for _repeat in range(_REPEATS)]))
    gradient = torch.autograd.grad(first.sum(), x, allow_unused=True)[0] if first.requires_grad else None
    trial.sample("gradient", torch.zeros_like(x) if gradient is None else gradient)


def drops_and_rescales(case: Case, samples: dict[str, Tensor], recorded: dict[str, Any]) -> None:
    x, p = case.args["x"].double(), case.args["p"]
    factors = samples["repeated outputs"] / x
    dropped = factors == 0
    if torch.allclose(factors, torch.ones_like(factors)):
        raise Violation(
            "dropout-missing",
            _(
                "With training=True, your output is the input itself. When should it be, and is the new "
                "tensor returned?"
            ),
        )
    if not dropped.all():
        _check_kept(factors[~dropped], p, case.tolerance)
    axes = {_("index of axis {axis}").format(axis=axis): axis + 1 for axis, size in enumerate(x.shape) if size > 1}
    check_masks(dropped, p, {_("call"): 0} | axes)
    if not torch.allclose(samples["gradient"], samples["output"] / x, rtol=case.tolerance):
        raise Violation(
            "no-gradient",
            _(
                "The values are right, but the gradient should be 1 / (1 - p) for a kept element and 0 for a "
                "dropped one. Does the way from x to the result pass through `.detach()`, `.data` or NumPy?"
            ),
        )


def _check_kept(factors: Tensor, p: float, tolerance: float) -> None:
    def all_are(factor: float) -> bool:
        return bool(((factors - factor).abs() <= tolerance * factor).all())

    if all_are(1 / (1 - p)):
        return
    if all_are(1):
        raise Violation(
            "not-rescaled",
            _(
                "The kept elements have their old values, so the output is smaller on average than the input. "
                "What makes up for the dropped ones?"
            ),
        )
    for factor, mistake, finding in [
        (1 / p, "scaled-by-one-over-p", _("The kept elements are divided by p.")),
        (1 - p, "scaled-down", _("The kept elements are multiplied by 1 - p.")),
        (p, "scaled-down", _("The kept elements are multiplied by p.")),
    ]:
        if all_are(factor):
            raise Violation(
                mistake,
                _("{finding} What share is kept, and which factor restores the average?").format(finding=finding),
            )
    if all_are(found := float(factors[0])):
        raise Violation(
            "dropout-wrong-scale",
            _(
                "The kept elements are multiplied by {found:.4g}, and 1 / (1 - p) is {right:.4g}. Are the "
                "brackets where you mean them?"
            ).format(found=found, right=1 / (1 - p)),
        )
    raise Violation(
        "not-zero-or-scaled",
        _(
            "Each element should become either 0 or x / (1 - p), and yours are multiplied by factors from "
            "{low:.3g} to {high:.3g}. Does your mask hold only zeros and ones, does it multiply x, and "
            "is the scale the same in every call?"
        ).format(low=float(factors.min()), high=float(factors.max())),
    )
