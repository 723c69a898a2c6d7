"""Drivers, and steps of drivers, that the exercises of several lessons share."""

from collections.abc import Callable

import torch
from torch import Tensor

from grader.contract import Trial, Violation, find, run_once
from grader.language import _

from .dropout_sites import is_site_case, sample_site
from .known_errors import look_for_mask_as_memory


def with_initial_values(*names: str) -> Callable[[Trial], None]:
    """Return the usual driver, which also records these parameters as a new module has them."""

    def run(trial: Trial) -> None:
        run_once(trial)
        fresh = trial.construct()
        for name in names:
            trial.record(f"initial {name}", find(fresh, name))

    return run


def refuse_dropout_by_default(trial: Trial) -> None:
    """Raise if the module that was built without a rate is random in train mode."""
    if "dropout" in trial.init:
        return
    with torch.no_grad():
        in_training, in_eval = (trial.call_unwatched(trial.target.train(mode)) for mode in (True, False))
    if isinstance(in_eval, Tensor) and not torch.allclose(in_training, in_eval, rtol=1e-3, atol=1e-3, equal_nan=True):
        message = _(
            "Built without a dropout rate, your module gives other results in train mode than in eval "
            "mode. Is the default rate 0, and does every dropout get the constructor's rate?"
        )
        raise Violation("dropout-by-default", message)


def run_attending_block(trial: Trial, *attentions: str) -> None:
    """The driver of a block with dropout sites and with attentions of these names."""
    try:
        (sample_site if is_site_case(trial.case) else run_once)(trial)
    except (RuntimeError, ValueError, IndexError):
        look_for_mask_as_memory(trial, *attentions)
        raise
    refuse_dropout_by_default(trial)
