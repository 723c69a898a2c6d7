"""A language model, sampling from it, and its key/value cache."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grader.contract import (
    Case,
    Draw,
    Exercise,
    Trial,
    Violation,
    describe,
    find,
    future_hidden,
    mark_on_device,
    rows_apart,
    run_once,
)
from grader.language import N_, _

from .activations import with_activation
from .drivers import refuse_dropout_by_default
from .dropout_sites import WIDTH, dropout_acts_at_site, is_site_case, sample_site, site_case
from .generation import draws_follow_the_chances, generate_cases, run_generate
from .known_errors import STACK_ERRORS, explaining

_MODEL_ERRORS = [
    *STACK_ERRORS,
    (
        r"must match the size of tensor .* dimension 3",
        "mask-does-not-fit",
        N_("Two shapes with four axes do not broadcast, as when a mask does not fit the scores. Is your mask (T, T)?"),
    ),
]
_ATTENTION_ERRORS = [
    (
        r"must match the size of tensor|must match the existing size",
        "mask-does-not-fit",
        N_(
            "Two shapes do not broadcast, as when a mask does not fit the scores. With a cache, how many queries are "
            "there, and how many keys?"
        ),
    ),
    (
        r"Sizes of tensors must match except in dimension [013]",
        "joined-along-wrong-axis",
        N_("Two tensors are joined along an axis that is not the positions'. Which axis of (B, H, T, Dh) grows?"),
    ),
]


def _sizes(draw: Draw, d_model: int = 6, n_heads: int = 2, n_layers: int = 2, max_len: int = 8) -> dict[str, Any]:
    sizes = {"vocab_size": draw.size(7, 13, step=2), "d_model": d_model, "n_heads": n_heads, "d_ff": 5}
    return sizes | {"n_layers": n_layers, "max_len": max_len}


def model_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, T: int, init: dict[str, Any]) -> Case:
        ids = draw.ids(B, T, high=init["vocab_size"])
        # Id 0 is a token like any other.
        ids[0, T // 2] = 0
        return Case(name, {"ids": ids}, init)

    T = draw.size(4, 5)
    yield case("two layers", 3, T, _sizes(draw))
    yield case("full length, three layers", 2, T, _sizes(draw, 4, 1, n_layers=3, max_len=T))
    yield case("another activation", 2, 3, _sizes(draw, 4, n_layers=1) | {"activation": "tanh"})
    yield case("one token", 2, 1, _sizes(draw, 6, 3, n_layers=1))
    yield case("dropout in eval mode", 1, T, _sizes(draw, 4, n_layers=1) | {"dropout": draw.number(0.2, 0.4)})
    for site, depth in [("embed", 1), ("layers.0.attn", 1), ("layers.1.ffn", 2)]:
        sites = ["embed", *(f"layers.{index}.{part}" for index in range(depth) for part in ("attn", "ffn"))]
        init = _sizes(draw, WIDTH, n_layers=depth, max_len=2) | {"vocab_size": 6}
        dropping = site_case(draw, init, {"ids": torch.tensor([[1, 0]])}, site, sites)
        dropping.extra["input_rows"] = 2
        # The final norm would hide a wrong scale, unless the variance is near its eps.
        dropping.weights["embed.weight"] = torch.cat([draw.normal(2, WIDTH, std=3e-3), draw.normal(4, WIDTH)])
        dropping.weights["positions.weight"] = draw.normal(2, WIDTH, std=3e-3)
        yield dropping


def _build_and_run(trial: Trial) -> None:
    try:
        (sample_site if is_site_case(trial.case) else run_once)(trial)
    except Violation as violation:
        if violation.mistake != "extra-parameters":
            raise
        module = trial.construct()
        named, shape = {id(find(module, name)) for name in trial.case.weights}, module.embed.weight.shape
        if not any(id(other) not in named and other.shape == shape for other in module.parameters()):
            raise
        message = _(
            "Your module has a second parameter of the shape of `embed.weight`, so its head is not tied. "
            "Which matrix should turn the last vectors into logits?"
        )
        raise Violation("head-not-tied", message) from None


def run_model(trial: Trial) -> None:
    with_activation(trial)
    with explaining(_MODEL_ERRORS):
        _build_and_run(trial)
    output = trial.recorded["output"]
    if not isinstance(output, Tensor):
        return
    if output.shape == (len(trial.args["ids"]), trial.init["vocab_size"]):
        message = _("Your output has one row of logits for each text. How many questions does one window hold?")
        raise Violation("one-prediction-per-row", message)
    refuse_dropout_by_default(trial)


def _ladders(draw: Draw, rows: int, length: int) -> Tensor:
    """Return logits that fall along each row: gently in the first, steeply in the last, and never to a tie."""
    steepness = torch.linspace(0.15, 1.1, rows + 1)[:-1, None]
    return -(steepness * draw.uniform(rows, length, low=0.8, high=1.2)).cumsum(1)


def _clear_threshold(ladders: Tensor, low: float, high: float) -> float:
    """Return a p that is far from every running total, so that rounding never decides a cut."""
    totals = ladders.double().softmax(1).cumsum(1).flatten()
    options = torch.arange(round(100 * low), round(100 * high) + 1).double() / 100
    return float(options[(options[:, None] - totals).abs().amin(1).argmax()])


def probs_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, ladders: Tensor, **options: float) -> Case:
        rows, length = ladders.shape
        logits = torch.stack([row[draw.shuffled(range(length))] for row in ladders]) + draw.uniform(rows, 1, high=3)
        return Case(name, {"logits": logits, **options})

    B, V, k = draw.size(4, 5), draw.size(7, 10), draw.size(3, 4)
    cold, hot = draw.number(0.4, 0.6), draw.number(1.8, 2.5)
    batch, square = _ladders(draw, B, V), _ladders(draw, 6, 6)
    yield case("no options", batch)
    yield case("a temperature", batch, temperature=hot)
    yield case("top-k", batch, top_k=k)
    yield case("top-p", batch, top_p=_clear_threshold(batch, 0.6, 0.8))
    yield case("top-k, as many rows as tokens", square, top_k=k)
    yield case("top-p, as many rows as tokens", square, top_p=_clear_threshold(square, 0.6, 0.8))
    yield case("temperature and top-p", batch, temperature=cold, top_p=_clear_threshold(batch / cold, 0.7, 0.9))
    yield case("top-k and top-p", batch, top_k=k, top_p=_clear_threshold(batch[:, :k], 0.55, 0.7))
    p = _clear_threshold(batch[:, :5] / hot, 0.6, 0.8)
    yield case("all three", batch, temperature=hot, top_k=5, top_p=p)
    yield case("top_k of 1", batch, top_k=1)
    yield case("top_k of V", batch, top_k=V)
    yield case("top_p below the largest probability", batch, top_p=0.05)
    yield case("top_p of 1", batch, top_p=1.0)
    yield case("one row", batch[:1], top_k=V - 1)
    yield case("a temperature near 0", 3 * batch + 9, temperature=0.01)


def attention_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, H: int, past: int, T: int, Dh: int) -> Case:
        args: dict[str, Any] = {name: draw.normal(B, H, T, Dh) for name in "qkv"}
        if past:
            args["cache"] = draw.normal(B, H, past, Dh), draw.normal(B, H, past, Dh)
        return Case(name, args, strided=("q", "k", "v"))

    T, past, Dh = draw.sizes(3, low=3)
    yield case("no cache yet", 2, 1, 0, T, Dh)
    yield case("one new token", 1, 2, past, 1, Dh)
    yield case("several new tokens", 2, 2, past, T, Dh)
    yield case("all axes equally long", 2, 2, 2, 2, 2)
    yield case("one cached token", 1, 1, 1, T, Dh)
    yield case("the very first token", 1, 2, 0, 1, Dh)


def _pair(cache: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(cache, tuple | list) or len(cache) != 2:
        message = _("`{name}` should be a pair, the keys and the values, and it is {found}.")
        raise Violation("cache-not-a-pair", message.format(name=name, found=describe(cache)))
    return cache[0], cache[1]


def run_attention(trial: Trial) -> None:
    with explaining(_ATTENTION_ERRORS):
        run_once(trial)
    cache = trial.recorded.pop("cache", None)
    if trial.recorded["output"] is not None:
        for label, tensor in zip(("the cached keys", "the cached values"), _pair(cache, "cache"), strict=True):
            trial.record(label, tensor)


def step_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, chunks: list[int], init: dict[str, Any], **extra: Any) -> Case:
        ids = draw.ids(B, sum(chunks), high=init["vocab_size"])
        return Case(name, {"ids": ids}, init, extra={"chunks": chunks, **extra})

    n = draw.size(3, 4)
    yield case("a whole text at once", 2, [n], _sizes(draw, 4))
    yield case("chunks of 3 + 1 + 2", 2, [3, 1, 2], _sizes(draw, 4))
    yield case("token by token, up to max_len", 1, [1] * n, _sizes(draw, 6, 3, n_layers=3, max_len=n))
    # No text gives these keys and values, so an answer that runs the whole text again cannot match.
    made_up = [(draw.normal(1, 3, n + 1, 2), draw.normal(1, 3, n + 1, 2))]
    init = _sizes(draw, 6, 3, n_layers=1) | {"activation": "tanh"}
    yield case("caches from elsewhere, another activation", 1, [2], init, caches=made_up)


def _step(trial: Trial, ids: Tensor, caches: list[Any] | None) -> tuple[Any, Any]:
    given = caches and list(caches)
    results = trial.unpack(trial.call(trial.target.step, ids=ids, **({"caches": given} if given else {})))
    if given and caches and list(map(id, given)) != list(map(id, caches)):
        message = _(
            "Your code changed the list `caches` that it was given. The caller may want to continue the same text "
            "in a second way. Can you collect the new caches in a new list?"
        )
        raise Violation("caches-changed", message)
    return results["logits"], results.get("caches")


def run_in_chunks(trial: Trial) -> None:
    with_activation(trial)
    # A method does not show whose parameters it uses, as a module does.
    mark_on_device(trial.build())
    caches, layers = trial.extra.get("caches"), trial.init["n_layers"]
    for number, ids in enumerate(trial.args["ids"].split(trial.extra["chunks"], dim=1), start=1):
        logits, caches = _step(trial, ids.contiguous(), caches)
        trial.record(f"the logits of chunk {number}", logits)
        if logits is None:
            return
        if not isinstance(caches, list | tuple) or len(caches) != layers:
            message = _("`caches` should be a list with one pair for each of the {layers} layers, and it is {found}.")
            raise Violation("one-cache-per-layer", message.format(layers=layers, found=describe(caches)))
        caches = [_pair(cache, f"caches[{index}]") for index, cache in enumerate(caches)]
    for index, (keys, values) in enumerate(caches):
        trial.record(f"the keys of layer {index}", keys)
        trial.record(f"the values of layer {index}", values)
    refuse_dropout_by_default(trial)


EXERCISES = [
    Exercise(
        "MiniGPT",
        model_cases,
        points=5,
        driver=run_model,
        properties=(dropout_acts_at_site,),
        probes=(future_hidden("ids"), rows_apart("ids")),
        banned=("torch.nn.TransformerEncoder", "torch.nn.TransformerEncoderLayer"),
    ),
    Exercise(
        "next_token_probs",
        probs_cases,
        points=4,
        gradients=False,
        probes=(rows_apart("logits"),),
        picture="output",
        no_edges=("top_k", "top_p"),
    ),
    Exercise(
        "generate",
        generate_cases,
        points=3,
        driver=run_generate,
        properties=(draws_follow_the_chances,),
        gradients=False,
    ),
    Exercise(
        "attend_with_cache",
        attention_cases,
        points=3,
        driver=run_attention,
        probes=(rows_apart("k"),),
        returns=("output", "cache"),
        gradients=False,
    ),
    Exercise("CachedGPT", step_cases, points=4, driver=run_in_chunks, returns=("logits", "caches"), gradients=False),
]
