"""Dropout, and the block in both orders."""

from collections.abc import Iterator

from torch import Tensor

from grader.contract import Case, Draw, Exercise, Trial, future_hidden, rows_apart

from .activations import with_activation
from .drivers import run_attending_block
from .dropout_function import dropout_cases, drops_and_rescales, sample_dropout
from .dropout_sites import (
    WIDTH,
    dropout_acts_at_site,
    site_case,
)
from .known_errors import RATE_CALLED, explaining
from .masks import causal

BUILT_IN_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "alpha_dropout")
_SITES = ("attn", "ffn")


def block_cases(draw: Draw) -> Iterator[Case]:
    def tokens(B: int, T: int, D: int) -> Tensor:
        # Far from normalised, or a norm in the wrong place would change little.
        return draw.normal(B, T, D, std=1.5) + draw.normal(B, T, 1)

    B, T = draw.sizes(2)
    init = {"d_model": 6, "n_heads": 2, "d_ff": draw.size(7, 10)}
    yield Case("no mask", {"x": tokens(B, T, 6)}, init)
    T = draw.size(3, 4)
    yield Case("a causal mask, three heads", {"x": tokens(2, T, 6), "mask": causal(T)}, init | {"n_heads": 3})
    padding = draw.mask(2, 1, 1, T + 1)
    small = {"d_model": 4, "n_heads": 2, "d_ff": draw.size(5, 8)}
    yield Case("a padding mask", {"x": tokens(2, T + 1, 4), "mask": padding}, small)
    options = {"d_model": 5, "n_heads": 1, "d_ff": 3, "activation": "tanh"}
    yield Case("another activation, one head", {"x": tokens(1, T, 5)}, options)
    # A norm's eps shows only on an input of a tiny variance.
    yield Case("one small token", {"x": draw.normal(1, 1, 4, std=0.004)}, small)
    uneven = {"d_model": draw.size(7, 13, step=2), "n_heads": 4, "d_ff": 8}
    yield Case(
        "heads that do not divide the width", {"x": tokens(1, 2, uneven["d_model"])}, uneven, raises="ValueError"
    )
    for site in _SITES:
        yield site_case(draw, small, {"x": tokens(1, 3, WIDTH)}, site, _SITES)


def run_block(trial: Trial) -> None:
    with_activation(trial)
    with explaining([RATE_CALLED]):
        run_attending_block(trial, "attn")


def _block(name: str, points: int) -> Exercise:
    return Exercise(
        name,
        block_cases,
        points=points,
        driver=run_block,
        properties=(dropout_acts_at_site,),
        probes=(rows_apart("x"), future_hidden("x")),
        banned=("torch.nn.TransformerEncoderLayer", "transformer_encoder_layer_fwd"),
    )


EXERCISES = [
    Exercise(
        "dropout",
        dropout_cases,
        points=2,
        driver=sample_dropout,
        properties=(drops_and_rescales,),
        banned=("torch.nn.Dropout", *BUILT_IN_DROPOUTS),
    ),
    _block("PostLNBlock", points=4),
    _block("PreLNBlock", points=3),
]
