"""Softmax, additive and scaled dot-product attention, and the two masks."""

from collections.abc import Iterator

import torch
from torch import Tensor

from grader.contract import Case, Draw, Exercise, mask_obeyed, rows_apart

from .masks import causal

BUILT_IN_SOFTMAXES = ("softmax", "log_softmax", "softmin", "safe_softmax", "masked_softmax", "gumbel_softmax")
BUILT_IN_ATTENTIONS = (
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_math",
    "multi_head_attention_forward",
)


def softmax_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    yield Case("a matrix", {"x": draw.normal(T, D, std=2)})
    yield Case("a square matrix", {"x": draw.normal(D, D, std=2)})
    yield Case("a single vector", {"x": draw.normal(D + 2, std=2)})
    yield Case("four axes", {"x": draw.normal(2, 1, T, D, std=2)})
    yield Case("along the first axis", {"x": draw.normal(T, D, std=2), "dim": 0})
    yield Case("along the middle axis", {"x": draw.normal(B, T, D, std=2), "dim": 1})
    yield Case("a negative dim, all axes equally long", {"x": draw.normal(3, 3, 3, std=2), "dim": -2})
    yield Case("scores of -inf", {"x": draw.normal(T, D + 2).masked_fill(~draw.mask(T, D + 2), -torch.inf)})
    huge = draw.normal(4, D) + torch.tensor([[9990.0], [0.0], [-9990.0], [9990.0]])
    huge[3, 0] = -1e4
    # Near 1e4, float32 moves in steps of 0.001, so a right answer that uses logsumexp is off by half of that.
    yield Case("scores near 10,000 and -10,000", {"x": huge}, tolerance=1e-2)
    # Nearer to where float64 overflows, different wrong shifts fail in different rows, and can be told apart.
    large = draw.normal(2, D, mean=500)
    large[1, 0] = -400
    yield Case("scores near 500", {"x": large}, tolerance=1e-3)


def additive_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, T: int, Dq: int, Dk: int, A: int) -> Case:
        inputs = {"query": draw.normal(B, Dq), "keys": draw.normal(B, T, Dk)}
        matrices = {"w_query": draw.normal(Dq, A, std=0.6), "w_key": draw.normal(Dk, A, std=0.6)}
        return Case(name, {**inputs, **matrices, "v": draw.normal(A)})

    B, T, Dq, Dk, A = draw.sizes(5)
    yield case("all axes different", B, T, Dq, Dk, A)
    yield case("all axes equally long", *[draw.size(3, 4)] * 5)
    yield case("a batch of one", 1, T, Dq, Dk, A)
    yield case("a single key", B, 1, Dq, Dk, A)


def attention_cases(draw: Draw) -> Iterator[Case]:
    Tq, Tk, Dk, Dv = draw.sizes(4, low=3)
    n = draw.size(3, 4)

    def inputs(*leading: int, queries: int = Tq, keys: int = Tk) -> dict[str, Tensor]:
        shapes = {"q": (queries, Dk), "k": (keys, Dk), "v": (keys, Dv)}
        return {name: draw.normal(*leading, *shape) for name, shape in shapes.items()}

    def cubes() -> dict[str, Tensor]:
        return {name: draw.normal(n, n, n) for name in "qkv"}

    yield Case("a batch, no mask", inputs(2))
    yield Case("no batch axis", inputs())
    yield Case("all axes equally long", cubes())
    yield Case("a causal mask", {**inputs(2, queries=Tk), "mask": causal(Tk)})
    yield Case("a mask for each batch row", {**cubes(), "mask": draw.mask(n, n, n)})
    yield Case("four axes, a padding mask", {**inputs(2, 2), "mask": draw.mask(2, 1, 1, Tk)}, strided=("q", "k", "v"))
    yield Case("a single query", {**inputs(2, queries=1), "mask": draw.mask(2, 1, Tk)})
    yield Case("a single key", inputs(2, keys=1))


def causal_cases(draw: Draw) -> Iterator[Case]:
    yield Case("a short sequence", {"length": draw.size(4, 7)})
    yield Case("on a given device", {"length": draw.size(8, 15), "device": "cpu"})
    yield Case("a single position", {"length": 1})


def padding_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, real: Tensor, pad_id: int) -> Case:
        # Real ids lie on both sides of the pad id, and include 0 unless that is the pad id.
        others = torch.tensor([token for token in range(pad_id + 3) if token != pad_id])
        ids = torch.full(real.shape, pad_id)
        ids[real] = others[torch.arange(int(real.sum())) % len(others)]
        return Case(name, {"ids": ids, "pad_id": pad_id})

    B, T, pad_id = draw.size(3, 4), draw.size(6, 9), draw.size(2, 5)
    lengths = torch.tensor(draw.shuffled([T, *draw.shuffled(range(2, T))[: B - 1]]))
    yield case("padding at the end", torch.arange(T) < lengths[:, None], 0)
    yield case("another pad id", torch.arange(T) < lengths[:, None], pad_id)
    yield case("padding anywhere", draw.mask(T, T), pad_id)
    yield case("one row without padding", torch.ones(1, T, dtype=torch.bool), pad_id)


EXERCISES = [
    Exercise("softmax", softmax_cases, points=2, banned=BUILT_IN_SOFTMAXES),
    Exercise(
        "additive_attention",
        additive_cases,
        points=3,
        returns=("context", "weights"),
        probes=(rows_apart("query"), rows_apart("keys")),
        picture="weights",
    ),
    Exercise(
        "scaled_dot_product_attention",
        attention_cases,
        points=4,
        returns=("output", "weights"),
        probes=(mask_obeyed,),
        banned=BUILT_IN_ATTENTIONS,
        picture="weights",
    ),
    Exercise(
        "causal_mask",
        causal_cases,
        banned=("torch.nn.modules.transformer._generate_square_subsequent_mask",),
        picture="output",
    ),
    Exercise("padding_mask", padding_cases, picture="output"),
]
