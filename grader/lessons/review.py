"""The plumbing of the review lesson's experiments."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from grader.lessons.text import next_token_loss
from grader.lessons.tracing import weights_of
from grader.lessons.training import History, train


def train_on_text(model: nn.Module, ids: Tensor, length: int, steps: int, label: str) -> History:
    """Train `model` to predict the next token, on batches of 16 windows cut from `ids`."""
    return train(model, lambda: next_token_loss(model, ids, 16, length), steps, lr=3e-3, label=label)


@torch.no_grad()
def write(model: Callable[[Tensor], Tensor], prompt: Tensor, length: int) -> list[int]:
    """Continue a prompt (1, T) to `length` tokens, drawing each with the probabilities that the model gives."""
    ids = prompt
    while ids.shape[1] < length:
        probabilities = model(ids)[:, -1].softmax(dim=-1)
        ids = torch.cat([ids, torch.multinomial(probabilities.cpu(), 1).to(ids.device)], dim=1)
    return ids[0].tolist()


def sharpest_head(model: nn.Module, attention: nn.Module, ids: Tensor) -> Tensor:
    """Run `model`, and return the mean weights (T, T) of the head of `attention` in which they are most peaked."""
    heads = weights_of([attention], lambda: model(ids))[0].mean(dim=0)
    return heads[heads.amax(dim=-1).mean(dim=-1).argmax()]


@torch.no_grad()
def influence(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Return (T, T): in row i and column j, how far output i moves when input j of x (B, T, D) is drawn afresh."""
    before, columns = layer(x), []
    for position in range(x.shape[1]):
        changed = x.clone()
        changed[:, position] = torch.randn_like(x[:, position])
        columns.append((layer(changed) - before).abs().mean(dim=(0, 2)))
    return torch.stack(columns, dim=1)
