"""The check of `generate`, on made-up models and with no reliance on a random stream.

A model that is certain of each next token tests the loop. A model with known chances tests the draws: whatever the
last token is, it gives the same chances to the next, in another order. So all draws can be counted together, by rank.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Trial, Violation
from grader.language import _

from .chance import plausible
from .made_up_models import call_with_model, endless_loop, require_ids

_ROWS, _NEW_TOKENS = 100, 6


class _MadeUpModel(nn.Module):
    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.table = nn.Parameter(trial.extra["table"], requires_grad=False)  # (V, V)
        self.certain, self.max_len = "chances" not in trial.extra, trial.args["max_len"]
        self.calls_left = 2 * _ROWS * (trial.args["max_new_tokens"] + 1)

    def forward(self, ids: Tensor) -> Tensor:
        require_ids("ids", ids)
        if ids.shape[1] > self.max_len:
            message = _(
                "The model got {length} tokens, and it has positions for only max_len={max_len}. "
                "Which tokens should it see once the text is longer than that?"
            )
            raise Violation("window-too-long", message.format(length=ids.shape[1], max_len=self.max_len))
        self.calls_left -= 1
        if self.calls_left < 0:
            raise endless_loop()
        if self.certain:
            # Every token of the window counts, and so does its place.
            ids = ((ids + 1) * torch.arange(1, ids.shape[1] + 1, device=ids.device)).cumsum(1) % len(self.table)
        return self.table[ids]


def generate_cases(draw: Draw) -> Iterator[Case]:
    def certain(name: str, B: int, T: int, new: int, max_len: int) -> Case:
        V = 23
        table = 200 * torch.eye(V)[draw.shuffled(range(V))] - 100
        ids = torch.tensor(draw.shuffled(range(V))[: B * T]).view(B, T)
        return Case(name, {"ids": ids, "max_new_tokens": new, "max_len": max_len}, extra={"table": table})

    n = draw.size(3, 4)
    yield certain("the text fits in max_len", 2, n, n + 1, 2 * n + 3)
    yield certain("the text outgrows max_len", 3, 2, n + 3, n + 1)
    yield certain("a prompt longer than max_len", 2, n + 2, 3, n)
    yield certain("one prompt of one token", 1, 1, n, n + 2)
    yield certain("no new tokens", 2, n, 0, n + 2)

    def by_chance(name: str, weights: list[float], kept: int, **options: float) -> Case:
        """With these options, the first `kept` ranks are drawn in proportion to their weights."""
        V = len(weights)
        ranks = torch.tensor([draw.shuffled(range(V)) for _row in range(V)])
        logits, chances = options.get("temperature", 1) * torch.tensor(weights).log(), torch.tensor(weights[:kept])
        args = {"ids": draw.ids(1, 2, high=V), "max_new_tokens": _NEW_TOKENS, "max_len": n, **options}
        extra = {"table": logits[ranks] + 2, "ranks": ranks, "logits": logits, "chances": chances / chances.sum()}
        return Case(name, args, extra=extra)

    yield by_chance("drawing by chance", [0.55, 0.25, 0.12, 0.08], 4)
    yield by_chance("a temperature", [0.6, 0.22, 0.12, 0.06], 4, temperature=draw.number(0.3, 0.4))
    yield by_chance("top-k", [0.4, 0.2, 0.16, 0.13, 0.11], n - 1, top_k=n - 1)
    yield by_chance("top-p", [0.4, 0.2, 0.16, 0.13, 0.11], 3, top_p=draw.number(0.64, 0.72))


def _generate(trial: Trial, ids: Tensor) -> Any:
    return call_with_model(trial, _MadeUpModel(trial).eval(), "model(ids)", ids=ids)


def run_generate(trial: Trial) -> None:
    prompt = trial.args["ids"]
    if "chances" in trial.extra:
        # An answer may loop over the rows, and watching that many calls would take seconds.
        trial.torch_calls.tracking = False
        for label in ("output", "second output"):
            ids = _generate(trial, prompt.repeat(_ROWS, 1))
            trial.sample(label, ids.to(trial.dtype) if isinstance(ids, Tensor) else ids)
        return
    ids, again = _generate(trial, prompt), _generate(trial, prompt)
    if isinstance(ids, Tensor) and isinstance(again, Tensor) and not torch.equal(ids, again):
        message = _(
            "This model gives one token a probability of 1, yet two calls wrote different texts. "
            "Do you draw from the probabilities as they are, or do they pass through a second softmax?"
        )
        raise Violation("impossible-tokens-drawn", message)
    trial.record("output", ids)


def _fits(ranks: Tensor, chances: Tensor) -> bool:
    return all(plausible(ranks == rank, chance) for rank, chance in enumerate(chances.tolist()))


def draws_follow_the_chances(case: Case, samples: dict[str, Tensor], recorded: dict[str, Any]) -> None:
    """The property of the cases with known chances."""
    ids, chances = torch.stack(list(samples.values())), case.extra["chances"]
    if not torch.isin(ids, torch.arange(len(case.extra["ranks"]))).all():
        raise Violation("", _("Your output holds numbers that are not ids of the model's vocabulary."))
    ids = ids.long()
    ranks = case.extra["ranks"][ids[..., -_NEW_TOKENS - 1 : -1], ids[..., -_NEW_TOKENS:]]  # (calls, rows, tokens)
    if not ranks.any():
        message = _("Every new token is the most likely one, so this is greedy decoding. Where does chance come in?")
        raise Violation("always-most-likely", message)
    for option in ("top_k", "top_p"):
        if option in case.args and ranks.max() >= len(chances):
            message = _("Tokens are drawn that {option}={value} rules out. Does `{option}` reach `next_token_probs`?")
            mistake = f"{option.replace('_', '-')}-not-passed"
            raise Violation(mistake, message.format(option=option, value=case.args[option]))
    _check_independence(ranks)
    if not _fits(ranks, chances):
        raise _wrong_chances(case, ranks)


def _check_independence(ranks: Tensor) -> None:
    agreement = float((ranks.flatten().bincount() / ranks.numel()).square().sum())
    for axis, mistake, message in [
        (1, "one-draw-for-all-rows", _("Rows with the same prompt get the same text. Does each row get its own draw?")),
        (0, "same-draws-in-every-call", _("Two calls wrote the same text. Is a seed set inside your function?")),
        (2, "one-draw-for-all-steps", _("One step's luck repeats in the next. Does each step get its own draw?")),
    ]:
        along = ranks.movedim(axis, 0)
        if (along[::2] == along[1::2]).all() and agreement < 0.9:
            raise Violation(mistake, message)


def _wrong_chances(case: Case, ranks: Tensor) -> Violation:
    if temperature := case.args.get("temperature"):
        if _fits(ranks, case.extra["logits"].softmax(0)):
            message = _("Your tokens are drawn as at a temperature of 1. Does `temperature` reach `next_token_probs`?")
            return Violation("temperature-not-passed", message)
        if _fits(ranks, (case.extra["logits"] / temperature**2).softmax(0)):
            message = _("Your tokens are drawn as if the temperature acted twice. Who divides by it already?")
            return Violation("temperature-twice", message)
    message = _(
        "The tokens, from the most likely down, should be drawn with the chances {wanted}. Your shares are {got}, "
        "too far off to be luck. Do you draw each token with the probability that `next_token_probs` gives it?"
    )
    wanted, got = case.extra["chances"], ranks.flatten().bincount() / ranks.numel()
    lists = (", ".join(f"{share:.2f}" for share in shares) for shares in (wanted, got))
    return Violation("wrong-chances", message.format(wanted=next(lists), got=next(lists)))
