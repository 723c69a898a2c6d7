"""The encoder, one vector for a sentence, and one step of training."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Exercise, Trial, Violation, rows_apart, run_once
from grader.language import N_, _

from .drivers import refuse_dropout_by_default
from .dropout_sites import WIDTH, dropout_acts_at_site, is_site_case, sample_site, site_case
from .known_errors import STACK_ERRORS, explaining

_MEAN_ERRORS = [
    (
        r"must match the size of tensor|must match the existing size|doesn't match the broadcast shape",
        "shapes-do-not-line-up",
        N_(
            "Two shapes do not broadcast. They are lined up from the right: do `keep` and your counts "
            "each have an axis to meet the features?"
        ),
    ),
]
_STEP_ERRORS = [
    (
        r"Expected target size|Expected input batch_size|target tensor expected|multi-target not supported",
        "class-axis-misplaced",
        N_(
            "`F.cross_entropy` looks for the classes on axis 1, and wants one label for each row of "
            "logits. Which shapes do you give it?"
        ),
    ),
    (
        r"only for scalar outputs",
        "loss-not-one-number",
        N_("The backward pass starts from one number. What shape has your loss?"),
    ),
    (
        r"'float' object has no attribute 'backward'",
        "loss-left-torch",
        N_("A Python float remembers nothing of how it was computed. When do you take the number out of the tensor?"),
    ),
]


def encoder_cases(draw: Draw) -> Iterator[Case]:
    B, T = draw.size(3, 4), draw.size(5, 8)
    V, D = draw.size(9, 14), draw.size(4, 6, step=2)
    init = {"vocab_size": V, "d_model": D, "n_heads": 2, "d_ff": D + 3, "n_layers": 2, "max_len": T + 3}
    ids = draw.ids(B, T, high=V)
    # Id 0 is a token like any other.
    ids[0, 1] = 0
    yield Case("no mask", {"ids": ids}, init=init)
    padded = {"ids": draw.ids(2, T, high=V), "mask": draw.mask(2, 1, 1, T)}
    yield Case("padding, three layers", padded, init=init | {"n_layers": 3})
    other = init | {"d_model": 6, "n_heads": 3, "d_ff": 5, "max_len": T}
    yield Case("a mask for each query, full length", {"ids": draw.ids(2, T, high=V), "mask": draw.mask(T, T)}, other)
    yield Case("one layer, one token", {"ids": draw.ids(B, 1, high=V)}, init=init | {"n_layers": 1, "n_heads": 1})
    yield Case("dropout in eval mode", {"ids": draw.ids(2, T, high=V)}, init=init | {"dropout": draw.number(0.2, 0.4)})
    for site, depth in [("embed", 1), ("layers.0.attn", 2), ("layers.1.ffn", 2)]:
        sites = ["embed", *(f"layers.{index}.{part}" for index in range(depth) for part in ("attn", "ffn"))]
        small = init | {"d_model": WIDTH, "d_ff": 5, "n_layers": depth}
        yield site_case(draw, small, {"ids": draw.ids(1, 2, high=V)}, site, sites)


def run_encoder(trial: Trial) -> None:
    with explaining(STACK_ERRORS):
        if is_site_case(trial.case):
            sample_site(trial)
            return
        run_once(trial)
    output = trial.recorded["output"]
    if not isinstance(output, Tensor):
        return
    if output.shape == (len(trial.args["ids"]), trial.init["d_model"]):
        raise Violation(
            "output-pooled",
            _(
                "Your output has shape {shape}: one vector for each sentence. How many vectors does an "
                "encoder return for T tokens?"
            ).format(shape=tuple(output.shape)),
        )
    refuse_dropout_by_default(trial)


def mean_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    lengths = torch.tensor(draw.shuffled([1, T, *(draw.choice(range(2, T)) for _ in range(B - 2))]))
    for name, keep, width in [
        ("padding at the end", torch.arange(T) < lengths[:, None], D),
        ("padding anywhere", draw.mask(B, T + 3), D),
        ("all axes equally long", (torch.arange(D) <= torch.arange(D)[:, None])[draw.shuffled(range(D))], D),
        ("no padding", torch.ones(B, T, dtype=torch.bool), D),
        ("one sentence", draw.mask(1, T + 2), D),
        ("one position", torch.ones(B, 1, dtype=torch.bool), D),
    ]:
        x = draw.normal(*keep.shape, width, mean=1, std=2)
        # A feature of exactly 0 is data like any other.
        x[0, :, 0] = 0
        yield Case(name, {"x": x, "keep": keep})


def run_mean(trial: Trial) -> None:
    with explaining(_MEAN_ERRORS):
        run_once(trial)


def step_cases(draw: Draw) -> Iterator[Case]:
    B, T, V = draw.sizes(3, low=3)
    for name, shape, momentum, stale, loudness in [
        ("plain gradient descent", (B, T, V), 0.0, False, 1),
        ("all axes equally long", (V, V, V), 0.0, False, 1),
        ("an optimizer with momentum", (T, B, V + 3), 0.8, False, 1),
        ("gradients left by earlier work", (B, T, V), 0.0, True, 1),
        ("one sentence, confident logits", (1, T + 1, V), 0.0, False, 4),
    ]:
        *batch, classes = shape
        inputs, labels = draw.ids(*batch, high=classes), draw.ids(*batch, high=classes)
        labels[0, 0] = 0
        extra = {
            "table": draw.normal(classes, 3),
            "head": draw.normal(classes, 3, std=loudness),
            "lr": draw.number(0.3, 0.6) / loudness**2,
            "momentum": momentum,
            "stale": stale,
        }
        yield Case(name, {"inputs": inputs, "labels": labels}, extra=extra)


def run_two_steps(trial: Trial) -> None:
    extra = trial.extra
    table = nn.Embedding.from_pretrained(extra["table"], freeze=False)
    head = nn.Linear(3, len(extra["head"]), bias=False)
    head.weight = nn.Parameter(extra["head"])
    model = nn.Sequential(table, head)
    if extra["stale"]:
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=extra["lr"], momentum=extra["momentum"])
    for call in ("first", "second"):
        with explaining(_STEP_ERRORS):
            loss = trial.call(model=model, optimizer=optimizer, **trial.args)
        trial.record(f"the loss of the {call} call", loss)
        trial.record(f"the weights after the {call} call", torch.cat([table.weight, head.weight]))


EXERCISES = [
    Exercise(
        "Encoder",
        encoder_cases,
        points=4,
        driver=run_encoder,
        properties=(dropout_acts_at_site,),
        probes=(rows_apart("ids"),),
        banned=("torch.nn.TransformerEncoder",),
    ),
    Exercise("masked_mean", mean_cases, points=2, driver=run_mean, probes=(rows_apart("x"),)),
    Exercise("train_step", step_cases, points=2, driver=run_two_steps, gradients=False, optimizer=True),
]
