"""Training a language model on one long run of ids, and measuring it on text that it has not seen."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader.errors import GraderError
from grader.language import _
from grader.lessons.text import next_token_batch
from grader.lessons.training import with_progress

_HELD_OUT_ONE_IN = 10
_TOKENS_PER_CALL = 4096


def split(ids: Tensor | Sequence[int], context: int) -> tuple[Tensor, Tensor]:
    """Return the first nine tenths of `ids`, to train on, and the last tenth, for validation."""
    ids = torch.as_tensor(ids)
    held_out = len(ids) // _HELD_OUT_ONE_IN
    if held_out <= context:
        raise GraderError(
            _(
                "The text has only {count} tokens. A tenth is held out, so a context of {context} needs at least "
                "{needed}: choose a longer text, ideally of 100,000 or more."
            ).format(count=len(ids), context=context, needed=_HELD_OUT_ONE_IN * (context + 1))
        )
    return ids[:-held_out], ids[-held_out:]


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Rise to `peak` over the first twentieth of the steps, hold it, and fall to 0 over the second half."""
    return peak * min((step + 1) / math.ceil(steps / 20), 1, 2 * (1 - step / steps))


def windows(ids: Tensor, context: int, max_tokens: int | None = None) -> tuple[Tensor, Tensor]:
    """Cut `ids` into inputs and labels (N, context), without overlap. `max_tokens` keeps an evenly spaced share."""
    rows = ids.unfold(0, context + 1, context)
    if max_tokens is not None:
        rows = rows[:: math.ceil(len(rows) * context / max_tokens)]
    return rows[:, :-1], rows[:, 1:]


@torch.no_grad()
def loss_by_position(model: nn.Module, ids: Tensor, length: int, max_tokens: int | None = None) -> Tensor:
    """Return the mean cross-entropy at each position, (length,) on the CPU, over `windows` of `ids`, in eval mode."""
    inputs, labels = windows(ids.to(next(model.parameters()).device), length, max_tokens)
    was_training, rows = model.training, max(1, _TOKENS_PER_CALL // length)
    model.eval()
    batches = zip(inputs.split(rows), labels.split(rows), strict=True)
    losses = [F.cross_entropy(model(x).flatten(0, 1), y.flatten(), reduction="none").view(y.shape) for x, y in batches]
    model.train(was_training)
    return torch.cat(losses).mean(dim=0).cpu()


def validation_loss(model: nn.Module, ids: Tensor, context: int, max_tokens: int | None = None) -> float:
    """Return the mean of `loss_by_position`. Nothing is drawn at random."""
    return loss_by_position(model, ids, context, max_tokens).mean().item()


def adam(model: nn.Module) -> torch.optim.Adam:
    """Return the optimizer for `update`, which sets its learning rate."""
    return torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), foreach=True)


def update(model: nn.Module, optimizer: torch.optim.Adam, batch: tuple[Tensor, Tensor], lr: float) -> float:
    """Learn from one batch of inputs and labels, and return its loss."""
    optimizer.param_groups[0]["lr"] = lr
    loss = F.cross_entropy(model(batch[0]).flatten(0, 1), batch[1].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def fit(model: nn.Module, ids: Tensor, steps: int, batch_size: int, context: int, lr: float, label: str) -> list[float]:
    """Train with Adam on random windows of `ids`, and return each step's loss. Ends in eval mode."""
    ids = ids.to(next(model.parameters()).device)
    optimizer = adam(model)
    losses = []
    model.train()
    for step in with_progress(steps, label):
        batch = next_token_batch(ids, batch_size, context)
        losses.append(update(model, optimizer, batch, learning_rate(step, steps, lr)))
    model.eval()
    return losses


def bigram_loss(train_ids: Tensor, held_out_ids: Tensor, vocab_size: int) -> float:
    """Return the held-out cross-entropy of guessing each token from the one before it, by counting pairs.

    One imaginary pair, shared out by how common each token is, keeps an unseen pair from costing infinity.
    """
    train_ids, held_out_ids = train_ids.cpu(), held_out_ids.cpu()
    common = (train_ids.bincount(minlength=vocab_size) + 1) / (len(train_ids) + vocab_size)
    pairs = (train_ids[:-1] * vocab_size + train_ids[1:]).bincount(minlength=vocab_size**2).view(vocab_size, -1)
    before, after = held_out_ids[:-1], held_out_ids[1:]
    chances = (pairs[before, after] + common[after]) / (pairs.sum(1)[before] + 1)
    return float(-chances.log().mean())
