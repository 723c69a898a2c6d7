"""The decoder block, the whole encoder-decoder, and what it takes to train it and to translate with it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from grader.contract import Case, Draw, Exercise, Trial, future_hidden, rows_apart

from .decoding import decode_cases, run_on_a_script
from .drivers import refuse_dropout_by_default, run_attending_block
from .dropout_sites import WIDTH, dropout_acts_at_site, is_site_case, sample_site, site_case
from .masks import causal

_SUBLAYERS = ("self_attn", "cross_attn", "ffn")
_BUILT_INS = ("Transformer", "TransformerDecoder", "TransformerDecoderLayer")


def block_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, T: int, S: int, D: int, H: int, **masks: Tensor) -> Case:
        args = {"x": draw.normal(B, T, D, mean=0.5, std=1.5), "memory": draw.normal(B, S, D, std=1.5)}
        return Case(name, args | masks, init={"d_model": D, "n_heads": H, "d_ff": draw.size(7, 10)})

    T, S = draw.sizes(2, low=4)
    yield case("no masks", 3, T, S, 6, 2)
    # Equal lengths turn a mix-up of the two sequences, or of their masks, from a crash into values with a name.
    yield case("both masks, equal lengths", 2, T, T, 4, 2, self_mask=causal(T), memory_mask=draw.mask(2, 1, 1, T))
    yield case("only a memory mask", 2, S, T, 6, 3, memory_mask=draw.mask(2, 1, 1, T))
    yield case("only a self mask, not causal", 3, T, S, 4, 1, self_mask=draw.mask(3, 1, T, T))
    yield case("one target token", 1, 1, S, 4, 2)
    for site in _SUBLAYERS:
        args = {"x": draw.normal(1, 2, WIDTH), "memory": draw.normal(1, 3, WIDTH)}
        yield site_case(draw, {"d_model": WIDTH, "n_heads": 2, "d_ff": 6}, args, site, _SUBLAYERS)


def _sentences(draw: Draw, rows: int, length: int, vocab: int, pad_id: int, padded: bool) -> Tensor:
    """Return ids. If padded, row 0 has padding inside it, and the last row at its end."""
    ids = draw.ids(rows, length, high=vocab - 1)
    ids += ids >= pad_id
    if pad_id:
        ids[0, 0] = 0
    if padded:
        ids[0, 1], ids[-1, -2:] = pad_id, pad_id
    return ids


def transformer_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, S: int, T: int, H: int, layers: int, pad_id: int, padded: bool, D: int = 4) -> Case:
        src_vocab, tgt_vocab = draw.sizes(2, low=7)
        init = {"src_vocab": src_vocab, "tgt_vocab": tgt_vocab, "d_model": D, "n_heads": H, "d_ff": 5}
        init |= {"n_layers": layers, "max_len": max(S, T) + padded, "pad_id": pad_id}
        src, tgt = _sentences(draw, B, S, src_vocab, pad_id, padded), _sentences(draw, B, T, tgt_vocab, pad_id, padded)
        # Flipped, so that the two sides are never padded alike.
        return Case(name, {"src": src, "tgt": tgt.flip(0)}, init=init)

    S, T = draw.sizes(2, low=5)
    yield case("no padding", 3, S, T, 2, 2, pad_id=draw.size(1, 6), padded=False)
    yield case("padding inside and at the end, equal lengths", 2, 4, 4, 2, 1, pad_id=draw.size(1, 6), padded=True)
    yield case("padding, different lengths", 3, T, S, 1, 1, pad_id=0, padded=True)
    # At a width of 4, scaling the embedding twice and adding it twice look the same.
    yield case("one target token", 1, S, 1, 2, 1, pad_id=draw.size(1, 6), padded=False, D=6)

    init = {"src_vocab": 4, "tgt_vocab": 5, "d_model": WIDTH, "n_heads": 2, "d_ff": 5}
    init |= {"n_layers": 1, "max_len": 3, "pad_id": 0}
    sites = ["encoder.embed", "encoder.layers.0.attn", "encoder.layers.0.ffn", "embed"]
    sites += [f"layers.0.{name}" for name in _SUBLAYERS]
    args = {"src": draw.ids(1, 3, low=1, high=4), "tgt": draw.ids(1, 2, low=1, high=5)}
    yield site_case(draw, init, args, "embed", sites)
    yield site_case(draw, init, args, "layers.0.cross_attn", sites)
    yield site_case(draw, init, {"ids": args["src"]}, "encoder.embed", sites, part="encoder")


def run_transformer(trial: Trial) -> None:
    (sample_site if is_site_case(trial.case) else _run_on_real_positions)(trial)
    refuse_dropout_by_default(trial)


def _run_on_real_positions(trial: Trial) -> None:
    """Record the logits with those of padded positions, which are free, set to 0."""
    trial.build()
    logits, padded = trial.call(), trial.args["tgt"] == trial.init["pad_id"]
    if isinstance(logits, Tensor) and logits.shape[:-1] == padded.shape:
        logits = logits.masked_fill(padded[..., None], 0)
    trial.record("output", logits)
    trial.differentiate(logits)


def shift_cases(draw: Draw) -> Iterator[Case]:
    B, T = draw.sizes(2, low=3)
    for name, rows, length in [("a batch", B, T + 2), ("a square batch", T, T), ("one row", 1, T), ("two ids", B, 2)]:
        first = draw.size(0, 40)
        ids = torch.tensor(draw.shuffled(range(first, first + rows * length))).view(rows, length)
        yield Case(name, {"ids": ids})


def loss_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, T: int, V: int, pad_id: int, padded: bool = True) -> Case:
        labels = _sentences(draw, B, T, V, pad_id, padded)
        return Case(name, {"logits": draw.normal(B, T, V, std=2), "labels": labels, "pad_id": pad_id})

    B, T, V = draw.size(2, 3), draw.size(4, 5), draw.size(6, 9)
    yield case("no padding", B, T, V, draw.size(1, 4), padded=False)
    yield case("rows of different lengths", B, T, V, draw.size(1, 4))
    yield case("all axes equally long, pad_id 0", T, T, T, 0)
    yield case("a single label", 1, 1, V, V - 1, padded=False)

    # Far apart, so that one class takes all the probability and no spelling loses digits.
    huge = case("huge logits", B, T, V, draw.size(1, 4))
    huge.args["logits"] += 400.0 * (huge.args["logits"].argsort(-1).argsort(-1) - 2)
    yield huge

    blocked = case("-inf on classes that are not the label", B, T, V, draw.size(1, 4))
    others = torch.arange(V) != blocked.args["labels"][..., None]
    blocked.args["logits"][others & draw.mask(B, T, V)] = -torch.inf
    yield blocked


EXERCISES = [
    Exercise(
        "DecoderBlock",
        block_cases,
        points=4,
        driver=lambda trial: run_attending_block(trial, "self_attn", "cross_attn"),
        properties=(dropout_acts_at_site,),
        probes=(rows_apart("x"), future_hidden("x")),
        banned=("torch.nn.TransformerDecoderLayer",),
    ),
    Exercise(
        "Transformer",
        transformer_cases,
        points=5,
        driver=run_transformer,
        properties=(dropout_acts_at_site,),
        probes=(future_hidden("tgt"), rows_apart("src")),
        banned=tuple(f"torch.nn.{name}" for name in _BUILT_INS),
    ),
    Exercise("shift_targets", shift_cases, points=1, returns=("inputs", "labels"), gradients=False),
    Exercise(
        "sequence_loss",
        loss_cases,
        points=3,
        banned=("cross_entropy", "cross_entropy_loss", "nll_loss", "nll_loss_nd", "nll_loss2d"),
    ),
    Exercise("greedy_decode", decode_cases, points=4, driver=run_on_a_script, gradients=False, picture="output"),
]
