"""Text to train on: the plays that come with the course or a file of your own, and batches cut from it."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader.errors import GraderError
from grader.language import _
from grader.user_text import read_user_text

SHAKESPEARE = Path(__file__).resolve().parent / "data" / "shakespeare.txt"


def load_text(path: str | Path | None = None) -> str:
    """Return five plays by Shakespeare, or the text in the file at `path`."""
    return read_user_text(SHAKESPEARE if path is None else path).text


def next_token_batch(
    ids: Tensor | Sequence[int], batch_size: int, context: int, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Return inputs and labels, each (batch_size, context), cut at random places from one long run of `ids`.

    Each label is the token that follows its input. Both are on the device of `ids`. The places are drawn on the
    CPU, so that a seed gives the same batches on every device.
    """
    ids = torch.as_tensor(ids)
    if len(ids) <= context:
        raise GraderError(
            _("The text has {count} tokens, and a context of {context} needs at least {needed}.").format(
                count=len(ids), context=context, needed=context + 1
            )
        )
    starts = torch.randint(len(ids) - context, (batch_size, 1), generator=generator)
    places = (starts + torch.arange(context)).to(ids.device)
    return ids[places], ids[places + 1]


def next_token_loss(model: nn.Module, ids: Tensor, batch_size: int, context: int) -> Tensor:
    """Return the mean cross-entropy of a model's guesses at the next token, on a new batch cut from `ids`."""
    inputs, labels = next_token_batch(ids, batch_size, context)
    return F.cross_entropy(model(inputs).flatten(0, 1), labels.flatten())


def frequency_loss(ids: Tensor | Sequence[int]) -> float:
    """Return the cross-entropy of the best guess that ignores the input: each token by how common it is."""
    counts = torch.as_tensor(ids).cpu().unique(return_counts=True)[1]
    shares = counts / counts.sum()
    return float(-(shares * shares.log()).sum())
