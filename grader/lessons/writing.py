"""Prompts for a character model, and measures and pictures of what it writes."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from grader.errors import GraderError
from grader.language import _
from grader.lessons import diagrams, plots
from grader.lessons.style import GREY, INK, LIT, PALE, shown

Model = Callable[[Tensor], Tensor]
_VISIBLE = str.maketrans({" ": "␣", "\u3000": "␣", "\n": "↵", "\t": "→"})
_BARS = 12


def encode_prompt(prompt: str, tokenizer: Any) -> Tensor:
    """Return a prompt's ids (1, T), or say why the model cannot read it."""
    if not prompt:
        raise GraderError(_("The prompt is empty. The model needs at least one character to continue from."))
    if unknown := sorted(set(prompt) - set(tokenizer.decode(list(range(tokenizer.vocab_size))))):
        message = _("These characters are not in the text, so they have no id: {characters}. Leave them out.")
        raise GraderError(message.format(characters=", ".join(map(repr, unknown))))
    return torch.tensor([tokenizer.encode(prompt)])


def opening(ids: Tensor, tokenizer: Any, max_len: int) -> Tensor:
    """Return a prompt (1, T) from the start of a line of `ids`. If it can, it ends where a new word begins."""
    text = tokenizer.decode(ids.tolist())
    length = min(max_len, 24)
    lines = text.split("\n")
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    start = next((at for at, line in zip(starts, lines, strict=False) if at and len(line) >= length), 0)
    return ids[None, start : start + (text[start : start + length].rstrip().rfind(" ") + 1 or length)]


def _runs(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]


def familiar_and_fresh(
    written: Mapping[str, Sequence[str]], training_text: str, length: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Return two shares of each group's runs of `length` characters: those in `training_text`, and new ones."""
    known, familiar, fresh = set(_runs(training_text, length)), {}, {}
    for name, texts in written.items():
        runs = [_runs(text, length) for text in texts]
        familiar[name] = float(np.mean([run in known for each in runs for run in each]))
        fresh[name] = sum(len(set(each)) for each in runs) / sum(map(len, runs))
    return familiar, fresh


def seconds_per_call(use: Callable[[Model], object], make: Callable[[], Model], repeats: int = 3) -> np.ndarray:
    """Time each call that `use` makes to a model from `make`. The best of a few tries is the least disturbed."""

    def one_try() -> list[float]:
        model, seconds = make(), []

        def timed(ids: Tensor) -> Tensor:
            start = time.perf_counter()
            logits = model(ids)
            seconds.append(time.perf_counter() - start)
            return logits

        use(timed)
        return seconds

    # Otherwise the result would depend on how many cores happen to be idle.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return np.min([one_try() for _try in range(repeats)], axis=0)
    finally:
        torch.set_num_threads(threads)


def choices(plain: Tensor, steered: Tensor, prompt: Tensor, tokenizer: Any) -> None:
    """Draw the most likely next tokens' probabilities (V,), before and after the controls."""
    top = plain.argsort(descending=True)[:_BARS]
    labels = [tokenizer.decode([token]).translate(_VISIBLE) for token in top.tolist()]
    title = _("What follows “{prompt}”?").format(prompt=tokenizer.decode(prompt.tolist()).translate(_VISIBLE))
    series = {_("the model's own"): plain[top], _("after the controls"): steered[top]}
    plots.paired_bars(labels, series, title, _("the most likely next characters"), _("probability"))


def trade_off(familiar: Mapping[str, float], fresh: Mapping[str, float]) -> None:
    """Draw the results of `familiar_and_fresh`."""
    series = {_("familiar"): list(familiar.values()), _("fresh"): list(fresh.values())}
    title = _("Spelling against variety")
    plots.paired_bars(list(familiar), series, title, _("way of choosing"), _("share of the runs"))


@shown
def chunks(sizes: Sequence[int]) -> Figure:
    """Draw which keys each query sees when a text arrives in chunks, and which of them come from the cache."""
    total, gap = sum(sizes), 0.35
    height = total + gap * len(sizes) + 1.3
    figure, ax = diagrams.canvas(total + 9, height, _("One causal mask, a chunk at a time"), inches_per_unit=0.5)
    for key in range(total):
        ax.text(2.5 + key, height - 0.75, _("key\n{number}").format(number=key), ha="center", va="center", fontsize=9)
    for number, (past, size) in enumerate(zip(accumulate(sizes, initial=0), sizes, strict=False)):
        top = height - 1.8 - gap * number
        for query in range(past, past + size):
            ax.text(1.8, top - query, _("query {number}").format(number=query), ha="right", va="center", fontsize=9)
            for key in range(past + size):
                diagrams.box(ax, 2.5 + key, top - query, str(int(key <= query)), 0.9, 0.9, lit=key < past)
        note = _("call {number}: {past} cached, {size} new").format(number=number + 1, past=past, size=size)
        ax.text(total + 2.5, top - past - (size - 1) / 2, note, va="center", color=INK)
    kinds = {_("key from the cache"): LIT, _("new key"): PALE}
    patches = [Patch(facecolor=colour, edgecolor=GREY, label=label) for label, colour in kinds.items()]
    ax.legend(handles=patches, loc="upper right", fontsize=9)
    return figure
