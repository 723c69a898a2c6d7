"""Splitting into heads, merging them, and multi-head attention."""

from collections.abc import Iterator

import torch
from torch import Tensor

from grader.contract import Case, Draw, Exercise, mask_obeyed, rows_apart

from .masks import causal


def split_cases(draw: Draw) -> Iterator[Case]:
    B, T, H, Dh = draw.sizes(4)
    yield Case("all axes different", {"x": draw.normal(B, T, H * Dh), "n_heads": H})
    n = draw.size(2, 3)
    yield Case("as many heads as tokens", {"x": draw.normal(n, n, n * n), "n_heads": n})
    yield Case("a single head", {"x": draw.normal(1, T, 2 * n + 1), "n_heads": 1})
    yield Case("one token, one feature per head", {"x": draw.normal(B, 1, H), "n_heads": H})


def merge_cases(draw: Draw) -> Iterator[Case]:
    B, H, T, Dh = draw.sizes(4)
    yield Case("all axes different", {"x": draw.normal(B, H, T, Dh)})
    n = draw.size(2, 3)
    yield Case("as many heads as tokens", {"x": draw.normal(n, n, n, n)})
    yield Case("input that is not contiguous", {"x": draw.normal(1, 2, n + 1, Dh)}, strided=("x",))
    yield Case("one token, one head", {"x": draw.normal(B, 1, 1, Dh)})


def _case(name: str, n_heads: int, x: Tensor, **options: Tensor) -> Case:
    return Case(name, {"x": x, **options}, init={"d_model": x.shape[-1], "n_heads": n_heads})


def attention_cases(draw: Draw) -> Iterator[Case]:
    n, T = draw.size(2, 3), draw.size(3, 4)
    yield _case("self-attention", 2, draw.normal(1, T + 1, 2 * T))
    yield _case("cross-attention", n + 1, draw.normal(n, 1, 2 * n + 2), memory=draw.normal(n, T + 1, 2 * n + 2))
    # With T == H, a mask that has gained an axis still broadcasts, and can be named.
    yield _case("a causal mask", T, draw.normal(1, T, 2 * T), mask=causal(T))
    padding = torch.eye(n, T, dtype=torch.bool).logical_not().flip(0)[:, None, None]
    x, memory = draw.normal(n, T, 2 * n), draw.normal(n, T, 2 * n)
    yield _case("a padding mask, as many rows as heads", n, x, memory=memory, mask=padding)
    x, memory = draw.normal(3, 2, 2 * T), draw.normal(3, T, 2 * T)
    yield _case("another mask for each head", 2, x, memory=memory, mask=draw.mask(3, 2, 2, T))
    yield _case("one head, odd width", 1, draw.normal(2, n, 2 * n + 1))
    yield Case(
        "heads that do not divide the width",
        {"x": draw.normal(1, 2, 4 * n - 2)},
        init={"d_model": 4 * n - 2, "n_heads": 4},
        raises="ValueError",
    )


EXERCISES = [
    Exercise("split_heads", split_cases, points=2),
    Exercise("merge_heads", merge_cases, points=2),
    Exercise(
        "MultiHeadAttention",
        attention_cases,
        points=5,
        probes=(mask_obeyed, rows_apart("x")),
        returns=("output", "weights"),
        banned=("torch.nn.MultiheadAttention", "multi_head_attention_forward", "multi_head_attention"),
        picture="weights",
    ),
]
