"""The auto-graded parts of the seven review questions."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader.contract import Case, Draw, Exercise, Trial, Violation, describe, dtype_name, rows_apart, run_once
from grader.language import _

from .made_up_models import require_ids


def _order(draw: Draw, length: int) -> Tensor:
    """Return an order that is not its own inverse, so that the two cannot be confused."""
    while True:
        order = torch.tensor(draw.shuffled(range(length)))
        if length == 1 or not torch.equal(order, order.argsort()):
            return order


def reordering_cases(draw: Draw) -> Iterator[Case]:
    (B, H), T, n = draw.sizes(2), draw.size(6, 9), draw.size(3, 6)
    for name, (batch, heads, length, width) in {
        "all axes different": (B, H, T, T + 1),
        "all axes equally long": (n, n, n, n),
        "one sentence, one head": (1, 1, T - 1, 3),
        "a single word": (B, H, 1, 4),
    }.items():
        output, weights = draw.normal(batch, length, width), draw.normal(batch, heads, length, length).softmax(-1)
        yield Case(name, {"output": output, "weights": weights, "order": _order(draw, length)})


def saturation_cases(draw: Draw) -> Iterator[Case]:
    Tq, Tk, Dk = draw.sizes(3, low=3)
    for name, (queries, keys, width), std in [
        ("features with a standard deviation of 1", (Tq, Tk, Dk), 1.0),
        ("larger features", (Tk, Dk, Tq), draw.number(1.3, 1.8)),
        ("smaller features, all axes equally long", (Dk, Dk, Dk), draw.number(0.5, 0.75)),
        ("wide queries and keys", (Tq, Tk, draw.size(18, 32, 2)), 1.0),
        ("a single query", (1, Tk, Dk), draw.number(1.2, 1.5)),
    ]:
        q, k = draw.normal(queries, width, std=std), draw.normal(keys, width, std=std)
        yield Case(name, {"q": q, "k": k, "std": std})


def width_cases(draw: Draw) -> Iterator[Case]:
    H, Dh = draw.size(3, 7), draw.size(9, 48)
    yield Case("several heads", {"d_model": H * Dh, "n_heads": H})
    yield Case("the paper's sizes", {"d_model": 512, "n_heads": 8})
    yield Case("one head", {"d_model": Dh, "n_heads": 1})
    yield Case("as many heads as features", {"d_model": H, "n_heads": H})
    yield Case("one feature left over", {"d_model": H * Dh + 1, "n_heads": H}, raises="ValueError")
    yield Case("more heads than features", {"d_model": 2 * H, "n_heads": 4 * H}, raises="ValueError")


class _UnmaskedModel(nn.Module):
    """A toy whose logits at every position depend on all the tokens that it is given, and on their order."""

    table: Tensor
    head: Tensor

    def __init__(self, table: Tensor, head: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.register_buffer("head", head)

    def forward(self, ids: Tensor) -> Tensor:
        require_ids("ids", ids)
        if ids.shape[1] == 0:
            raise Violation(
                "empty-prefix",
                _("The model was called with no tokens at all. Does the slice for position t include token t?"),
            )
        place = torch.arange(1, ids.shape[1] + 1, device=ids.device)[:, None]
        x = torch.sin(self.table[ids] + place)
        return torch.tanh(x + x.mean(dim=1, keepdim=True)) @ self.head


def prefix_cases(draw: Draw) -> Iterator[Case]:
    B, T, V = draw.size(2, 3), draw.size(4, 7), draw.size(8, 11)
    for name, (batch, length, vocab) in {
        "all axes different": (B, T, V),
        "all axes equally long": (T, T, T),
        "one text": (1, T + 1, V),
        "a single token": (B, 1, V),
    }.items():
        toy = {"table": draw.normal(vocab, 5, std=2), "head": draw.normal(5, vocab)}
        yield Case(name, {"ids": draw.ids(batch, length, high=vocab)}, extra=toy)


def run_with_model(trial: Trial) -> None:
    trial.args = {"model": _UnmaskedModel(**trial.extra).eval(), "ids": trial.args["ids"]}
    run_once(trial)


def role_cases(draw: Draw) -> Iterator[Case]:
    (B, Tq, Tk, Dd, De), n = draw.sizes(5), draw.size(3, 6)
    for name, (batch, steps, words, decoder, encoder) in {
        "all axes different": (B, Tq, Tk, Dd, De),
        "all axes equally long": (n, n, n, n, n),
        "one sentence, one decoder step": (1, 1, Tk, De, Dd),
    }.items():
        s, h = draw.normal(batch, steps, decoder), draw.normal(batch, words, encoder)
        yield Case(name, {"s": s, "h": h, "w": draw.normal(decoder, encoder, std=0.4)})


def run_through_attention(trial: Trial) -> None:
    """Record what attention makes of the three tensors, since many different triples are right."""
    roles = trial.unpack(trial.call())
    if "v" not in roles:
        raise Violation("missing-return", _("A function that ends without `return` gives None. Is one missing?"))
    batch = trial.args["s"].shape[0]
    for name, value in roles.items():
        if not isinstance(value, Tensor) or value.dim() != 3 or value.shape[0] != batch:
            raise Violation(
                "role-form",
                _("`{name}` should be a tensor of shape (B, length, width), with B = {batch}, and is {what}.").format(
                    name=name, batch=batch, what=describe(value)
                ),
            )
        if value.dtype != trial.dtype:
            wanted = dtype_name(trial.args["s"])
            raise Violation(
                "wrong-dtype",
                _("`{name}` is {dtype}, and the inputs are {wanted}.").format(
                    name=name, dtype=dtype_name(value), wanted=wanted
                ),
            )
    q, k, v = roles.values()
    shapes = _("Your q, k and v have shapes {q}, {k} and {v}.").format(
        q=tuple(q.shape), k=tuple(k.shape), v=tuple(v.shape)
    )
    if k.shape[1] != v.shape[1]:
        raise Violation(
            "keys-and-values-unpaired",
            _("{shapes} Each key needs a value. Which words are chosen among?").format(shapes=shapes),
        )
    if q.shape[2] != k.shape[2]:
        raise Violation(
            "query-key-widths",
            _("{shapes} A dot product needs equal widths. What connects the two?").format(shapes=shapes),
        )
    trial.record("context", F.scaled_dot_product_attention(q, k, v))
    # Each row of an identity matrix, as a value, reads out its key's weight.
    identity = torch.eye(k.shape[1], dtype=trial.dtype, device=trial.device).expand(batch, -1, -1)
    trial.record("weights", F.scaled_dot_product_attention(q, k, identity))


def recurrence_cases(draw: Draw) -> Iterator[Case]:
    B, (T, D, d_ff), n = draw.size(2, 3), draw.sizes(3, low=4), draw.size(3, 6)
    for name, (batch, length, width, hidden), strength in [
        ("all axes different", (B, T, D, d_ff), 0.5),
        ("all axes equally long", (n, n, n, n), 0.5),
        ("u is zero", (1, T, D, d_ff), 0.0),
        ("a single position", (B, 1, D, d_ff), 0.5),
    ]:
        x, u = draw.normal(batch, length, width), strength * draw.normal(hidden, hidden)
        w1, w2 = draw.normal(width, hidden, std=0.5), draw.normal(hidden, width, std=0.5)
        yield Case(name, {"x": x, "w1": w1, "w2": w2, "u": u})


def prompt_cases(draw: Draw) -> Iterator[Case]:
    T = draw.size(5, 10)
    for name, length, given in [
        ("a prompt, then written tokens", T, draw.choice(range(3, T - 1))),
        ("a prompt of two tokens", T + 1, 2),
        ("nothing is given", T, 0),
        ("one token is given", T - 1, 1),
        ("everything is given", T - 1, T - 1),
        ("a single token", 1, 0),
    ]:
        yield Case(name, {"length": length, "n_given": given, "device": None})


EXERCISES = [
    Exercise("q1", reordering_cases, points=2, returns=("output", "weights"), gradients=False),
    Exercise("q2", saturation_cases, points=2, returns=("unscaled", "scaled"), gradients=False),
    Exercise("q3", width_cases, points=1, returns=("head_width", "output_width"), gradients=False),
    Exercise(
        "q4",
        prefix_cases,
        points=2,
        driver=run_with_model,
        probes=(rows_apart("ids"),),
        gradients=False,
    ),
    Exercise("q5", role_cases, points=2, driver=run_through_attention, returns=("q", "k", "v"), gradients=False),
    Exercise("q6", recurrence_cases, points=2, probes=(rows_apart("x"),), gradients=False),
    Exercise("q7", prompt_cases, points=2, gradients=False, picture="output"),
]
