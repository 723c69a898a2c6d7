"""The check of `greedy_decode`, on a model that follows a script."""

import re
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Trial, Violation, failing_line
from grader.language import _

from .made_up_models import call_with_model, endless_loop, require_ids


class ScriptedModel(nn.Module):
    """Stands in for a trained model. Each source has a script, and leaving it changes all later predictions.

    A row is known by its first source id, so any subset of the rows will do, in any order.
    """

    src: Tensor
    script: Tensor

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.register_buffer("src", trial.args["src"].clone())
        self.register_buffer("script", trial.extra["script"])  # (B, L), from bos_id on
        self.scores = nn.Parameter(trial.extra["scores"])  # (B, L, V): position t favours script[:, t + 1]
        self.eos_id, self.pad_id = trial.args["eos_id"], trial.args["pad_id"]
        self.calls: Counter[int] = Counter()

    def forward(self, src: Tensor, tgt: Tensor) -> Tensor:
        rows = self._rows(src, tgt)
        self.calls.update(rows.tolist())
        length, vocab = self.scores.shape[1:]
        if max(self.calls.values(), default=0) > 3 * length or tgt.shape[1] > 3 * length:
            raise endless_loop()
        steps = torch.arange(tgt.shape[1], device=src.device).clamp(max=length - 1)
        script, scores = self.script[rows][:, steps], self.scores[rows][:, steps]
        running = (script == self.eos_id).cumsum(1) == 0
        drift = (tgt - script).cumsum(1) * running
        return scores.gather(-1, (torch.arange(vocab, device=src.device) + drift[..., None]) % vocab)

    def _rows(self, src: Tensor, tgt: Tensor) -> Tensor:
        require_ids("src", src)
        require_ids("tgt", tgt)
        matches = src[:, :1] == self.src[:, 0]
        if not matches.any(1).all():
            raise Violation(
                "source-not-passed",
                _("The model's first argument does not hold rows of `src`. In which order does it take its arguments?"),
            )
        if len(src) != len(tgt):
            raise Violation(
                "row-counts-differ",
                _(
                    "The model got {sources} rows of `src` and {targets} of `tgt`. Which source does each belong to?"
                ).format(sources=len(src), targets=len(tgt)),
            )
        return matches.int().argmax(1)


def decode_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, ends: list[int], limit: int) -> Case:
        """Row r's end token is its `ends[r]`-th new token. The scripts go on after it, and after the limit."""
        V, length = 9, max(*ends, limit) + 3
        bos_id, eos_id, pad_id = draw.shuffled(range(1, V))[:3]
        words = torch.tensor([token for token in range(V) if token not in (bos_id, eos_id, pad_id)])
        script = words[draw.ids(len(ends), length, high=len(words))]
        script[:, 0] = bos_id
        script[range(len(ends)), ends] = eos_id
        # The winner leads clearly, but holds less than half of the probability: sampling would soon miss it.
        scores = draw.uniform(len(ends), length, V, low=-2, high=-1).scatter(-1, script.roll(-1, 1)[..., None], -0.5)
        src = torch.tensor(draw.shuffled(range(V, V + 4 * len(ends)))).view(-1, 4)
        args = {"src": src, "bos_id": bos_id, "eos_id": eos_id, "pad_id": pad_id, "max_new_tokens": limit}
        return Case(name, args, extra={"script": script, "scores": scores})

    n = draw.size(4, 7)
    yield case("one sentence", [n], n + 3)
    # The longest is in the middle, so that watching only the first or the last row cannot pass.
    first, last = draw.shuffled([2, n - 1])
    yield case("rows end at different steps", [first, n + 1, last], n + 5)
    yield case("one row reaches the limit", draw.shuffled([1, n, n + 2, 3]), n)
    yield case("all rows end together", [n - 1, n - 1], n + 2)
    yield case("no row ends in time", [n + 3, n + 2], n - 1)
    yield case("a single new token", [2, 1, 3], 1)


def _decode(trial: Trial, model: ScriptedModel) -> object:
    try:
        return call_with_model(trial, model, "model(src, tgt)")
    except RuntimeError as error:
        if len(model.src) == 1 or not re.search("more than one value is ambiguous|converted to Scalar", str(error)):
            raise
        raise Violation(
            "end-test-for-one-row",
            _(
                "Your code treats a tensor of several values as one value ({line}). A batch has a token for "
                "each row. Do you want an answer row by row (`|`, `&`), or one for an `if` (`.any()`, "
                "`.all()`)?"
            ).format(line=failing_line(error)),
        ) from error


def run_on_a_script(trial: Trial) -> None:
    model = ScriptedModel(trial).eval()
    ids = _decode(trial, model)
    trial.record("output", ids)
    if not isinstance(ids, Tensor) or ids.dim() != 2:
        return
    again = _decode(trial, ScriptedModel(trial).eval())
    if not (isinstance(again, Tensor) and torch.equal(ids, again)):
        raise Violation(
            "calls-differ",
            _(
                "Two calls with the same input gave different results. Greedy decoding leaves nothing to "
                "chance. Is something random, or kept from one call to the next?"
            ),
        )
    needed = int((model.script == model.eos_id).int().argmax(1).max())
    calls = max(model.calls.values(), default=0)
    # One call to spare: a loop may look at its flags after the call instead of before it.
    if ids.shape[1] == needed + 1 < calls:
        raise Violation(
            "runs-on-after-the-end",
            _(
                "Every row has finished after {needed} new tokens, but your code called the model {calls} "
                "times for one row. When can the loop stop?"
            ).format(needed=needed, calls=calls),
        )
