"""Taking parts out of a finished Post-LN block, whoever wrote it, and measuring what its stack then does."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader.language import _
from grader.lessons import plots
from grader.lessons.tracing import states_through
from grader.lessons.training import History, smoothed

PARTS = ("attention", "ffn", "residuals", "norms")


def remove(block: Any, *parts: str) -> nn.Module:
    """Switch off some of PARTS in a Post-LN block, and return it.

    A removed sublayer gives zeros, and a removed norm gives its input. Without residuals, each remaining sublayer
    subtracts its own input, which cancels the block's sum: x + (f(x) - x) = f(x).
    """
    if unknown := set(parts) - set(PARTS):
        raise ValueError(f"Cannot remove {', '.join(sorted(unknown))}. The parts are {', '.join(PARTS)}.")
    # Methods are replaced, not modules, since a block may hold its sublayers under other names as well.
    if "attention" in parts:
        block.attn.forward = lambda x, *args, **kwargs: (torch.zeros_like(x), None)
    elif "residuals" in parts:
        block.attn.forward = _minus_input(block.attn.forward)
    if "ffn" in parts:
        block.ffn.forward = lambda x: torch.zeros_like(x)
    elif "residuals" in parts:
        block.ffn.forward = _minus_input(block.ffn.forward)
    if "norms" in parts:
        block.norm1.forward = block.norm2.forward = lambda x: x
    return block


def _minus_input(forward: Callable[..., Any]) -> Callable[..., Any]:
    def cancelling(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        result = forward(x, *args, **kwargs)
        return (result[0] - x, result[1]) if isinstance(result, tuple | list) else result - x

    return cancelling


def token_similarity(model: Any, ids: Tensor) -> list[float]:
    """Return the mean cosine between two tokens of a sequence, before `model.blocks` and after each of them."""
    directions = F.normalize(states_through(model.blocks, lambda: model(ids)).cpu(), dim=-1)
    different = ~torch.eye(ids.shape[1], dtype=torch.bool)
    return (directions @ directions.mT)[..., different].mean(dim=(1, 2)).tolist()


def pair_loss(inputs: Tensor, labels: Tensor) -> float:
    """Return the lowest cross-entropy on these pairs that a model can reach if it sees only the current token."""
    pairs = torch.stack([inputs.flatten(), labels.flatten()]).cpu()
    size = int(pairs.max()) + 1
    counts = torch.bincount(pairs[0] * size + pairs[1], minlength=size * size).view(size, size)
    return float(-(counts / counts.sum(dim=1, keepdim=True))[pairs[0], pairs[1]].log().mean())


def compare_runs(runs: Mapping[str, History], title: str, levels: Mapping[str, float]) -> None:
    """Draw the loss and the gradient norm of each run, with its final loss in the legend."""
    losses = {
        _("{name}: ends at {final_loss:.2f}").format(name=name, final_loss=run.final_loss): smoothed(run.losses)
        for name, run in runs.items()
    }
    norms = {name: smoothed(run.gradient_norms) for name, run in runs.items()}
    plots.panels(
        plots.Panel(
            losses,
            _("{title}: loss").format(title=title),
            _("step"),
            _("cross-entropy, mean of 10 steps"),
            levels=levels,
        ),
        plots.Panel(
            norms,
            _("{title}: gradient").format(title=title),
            _("step"),
            _("gradient norm, mean of 10 steps"),
            log_y=True,
            legend=False,
        ),
    )


def seen_and_unseen(seen: Mapping[str, float], unseen: Mapping[str, float]) -> None:
    """Draw each model's loss on its training text beside its loss on new text."""
    series = {_("training text"): list(seen.values()), _("new text"): list(unseen.values())}
    plots.paired_bars(list(seen), series, _("Learning a short text by heart"), _("model"), _("cross-entropy"))
