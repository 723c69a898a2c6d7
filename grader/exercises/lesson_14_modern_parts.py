"""The parts of recent language models: RMSNorm, SwiGLU, rotary positions, ALiBi and grouped-query attention."""

from collections.abc import Iterator
from typing import Any

import torch

from grader.contract import Case, Draw, Exercise, mask_obeyed, positions_apart, rows_apart

from .drivers import with_initial_values
from .masks import causal


def rms_norm_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, x: torch.Tensor, **options: float) -> Case:
        return Case(name, {"x": x}, init={"d_model": x.shape[-1], **options})

    B, T, D = draw.sizes(3, low=3)
    own_scale = draw.uniform(B, T, 1, low=0.5, high=4)
    yield case("each token has its own mean and scale", (draw.normal(B, T, D) + draw.normal(B, T, 1)) * own_scale)
    yield case("all axes equally long", draw.normal(D, D, D, mean=1, std=2))
    # Only a mean square near eps shows how large eps is, and where it is added.
    yield case("values near zero", draw.normal(B, T, D, std=0.0015))
    yield case("another eps", draw.normal(B, T, D), eps=draw.number(0.2, 0.6))
    yield case("a single vector", draw.normal(D + 2, mean=-1))
    yield case("four axes", draw.normal(2, 1, T, D + 1))


def swiglu_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, x: torch.Tensor, d_ff: int) -> Case:
        return Case(name, {"x": x}, init={"d_model": x.shape[-1], "d_ff": d_ff})

    (B, T, D), n = draw.sizes(3), draw.size(3, 4)
    yield case("a batch of sentences", draw.normal(B, T, D, std=1.5), 2 * D + 3)
    yield case("all axes equally long", draw.normal(n, n, n, std=1.5), n)
    yield case("large inputs, a narrow hidden layer", draw.normal(T + 2, n + 2, std=6), n)
    yield case("a single vector", draw.normal(n + 1, std=1.5), 3 * n)
    yield case("four axes", draw.normal(2, 1, T, n, std=1.5), n + 2)


def rope_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, *shape: int, strided: tuple[str, ...] = (), **options: Any) -> Case:
        return Case(name, {"x": draw.normal(*shape), **options}, strided=strided)

    T, Dh, n = draw.size(4, 5), draw.size(6, 12, step=2), draw.size(4, 6, step=2)
    yield case("from position 0", 2, 3, T, Dh)
    yield case("all axes equally long", n, n, n, n)
    yield case("with an offset", 1, 2, T, Dh, offset=draw.size(2, 9))
    yield case("another base", 1, 2, T, Dh, base=draw.number(20, 90))
    yield case("one new token, another base", 2, 3, 1, Dh, offset=draw.size(10, 19), base=draw.number(200, 900))
    yield case("heads that are not contiguous", 2, 2, 3, n, strided=("x",))
    yield case("a single pair", 1, 1, T + 2, 2)
    # The first pair's angle is the position itself, so float32 holds it exactly however large it is.
    yield case("a single pair, far into a text", 1, 2, 3, 2, offset=draw.size(300, 400))


def alibi_cases(draw: Draw) -> Iterator[Case]:
    yield Case("a power of two heads", {"n_heads": 4, "length": draw.size(5, 8)})
    yield Case("eight heads", {"n_heads": 8, "length": draw.size(3, 6)})
    side = draw.size(3, 5, step=2)
    yield Case("an odd number of heads, all axes equally long", {"n_heads": side, "length": side})
    yield Case("a single head", {"n_heads": 1, "length": draw.size(9, 12)})
    yield Case("a single position", {"n_heads": draw.size(2, 3), "length": 1})


def grouped_cases(draw: Draw) -> Iterator[Case]:
    Tq, Tk = draw.sizes(2, low=3)
    Dh = draw.size(7, 8)

    def inputs(B: int, H: int, G: int, queries: int = Tq, keys: int = Tk, width: int = Dh) -> dict[str, torch.Tensor]:
        q = draw.normal(B, H, queries, width)
        return {"q": q, "k": draw.normal(B, G, keys, width), "v": draw.normal(B, G, keys, width)}

    yield Case("six query heads in two groups", inputs(1, 6, 2))
    yield Case("a causal mask", {**inputs(2, 4, 2, Tk, Tk, Tk), "mask": causal(Tk)})
    yield Case("a padding mask", {**inputs(2, 4, 2, width=2), "mask": draw.mask(2, 1, 1, Tk)}, strided=("q", "k", "v"))
    yield Case("a mask for each head", {**inputs(1, 6, 3, width=2), "mask": draw.mask(1, 6, Tq, Tk)})
    yield Case("one key/value head for all", inputs(2, 3, 1, width=2))
    yield Case("a key/value head for each query head", inputs(1, 2, 2))
    yield Case("one new token, nine query heads in three groups", inputs(2, 9, 3, queries=1, width=2))


_PROBES = (rows_apart("x"), positions_apart("x"))

EXERCISES = [
    Exercise(
        "RMSNorm",
        rms_norm_cases,
        points=2,
        driver=with_initial_values("weight"),
        probes=_PROBES,
        banned=("torch.nn.RMSNorm", "rms_norm", "fused_rms_norm"),
    ),
    Exercise("SwiGLU", swiglu_cases, points=2, probes=_PROBES),
    Exercise("apply_rope", rope_cases, points=4, probes=(rows_apart("x"),)),
    Exercise("alibi_bias", alibi_cases, points=2, picture="output"),
    Exercise(
        "grouped_query_attention",
        grouped_cases,
        points=3,
        returns=("output", "weights"),
        probes=(mask_obeyed, rows_apart("k"), rows_apart("v")),
        picture="weights",
    ),
]
