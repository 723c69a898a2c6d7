"""The residual connection, and measuring the gradient at each layer of a stack."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Exercise, Trial, Violation, run_once
from grader.language import N_, _

from .known_errors import explaining

_AUTOGRAD_ERRORS = [
    (
        r"'NoneType' object has no attribute '(norm|square|pow|abs|data|detach|flatten|view|reshape|dim|is_cuda)'"
        r"|'NoneType' and '(int|NoneType)'|must be Tensor, not NoneType",
        "gradient-not-kept",
        N_("A gradient is None. Is that tensor tracked, on the way to the loss, and asked to keep its gradient?"),
    ),
    (
        r"does not require grad|has requires_grad=False|doesn't require gradient",
        "input-not-tracked",
        N_("A gradient is asked of a tensor that autograd does not track. Is tracking on before the first layer runs?"),
    ),
    (
        r"appears to not have been used in the graph",
        "chain-broken",
        N_(
            "The loss does not depend on a tensor that you kept. Is it the very one that went into the "
            "layer, and does each layer's output go on to the next without being detached?"
        ),
    ),
    (
        r"only for scalar outputs",
        "loss-not-one-number",
        N_("The backward pass starts from one number. What is the loss, and what shape has yours?"),
    ),
]


def residual_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    for name, sublayer, shape in [
        ("a batch of sentences", "Linear, Tanh, Linear", (B, T, D)),
        ("all axes equally long", "Linear", (D, D, D)),
        # The backward pass of tanh needs its output, so a sum in place shows here.
        ("a sublayer that ends in an activation", "Linear, Tanh", (T, D + 1)),
        ("a single vector", "Linear, Tanh, Linear", (D + 2,)),
    ]:
        yield Case(name, {"x": draw.normal(*shape, mean=0.3, std=1.5)}, init={"sublayer": sublayer})


def run_around_a_sublayer(trial: Trial) -> None:
    width = trial.args["x"].shape[-1]
    kinds = trial.init["sublayer"].split(", ")
    trial.init["sublayer"] = nn.Sequential(*(nn.Tanh() if k == "Tanh" else nn.Linear(width, width) for k in kinds))
    run_once(trial)


def _stack(draw: Draw, name: str, leading: tuple[int, ...], widths: list[int], tracked: bool = False) -> Case:
    layers = [[draw.normal(b, a, std=1.3 * a**-0.5), draw.normal(b, std=0.3)] for a, b in pairwise(widths)]
    x, direction = draw.normal(*leading, widths[0]), draw.normal(*leading, widths[-1], std=3)
    old_gradient = draw.normal(*x.shape) if tracked else None
    return Case(name, {"layers": layers, "x": x, "direction": direction}, extra={"old_gradient": old_gradient})


def gradient_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    yield _stack(draw, "layers of one width", (B,), [D] * (1 + draw.size(3, 6)))
    yield _stack(draw, "a batch of sentences", (B, T), [D + 1] * 4)
    yield _stack(draw, "layers of different widths", (T,), [D + 3, D, D + 2, D + 1])
    yield _stack(draw, "one layer, one vector", (), [D + 1, D + 1])
    yield _stack(draw, "x already has a gradient", (B,), [D] * 3, tracked=True)


def _tanh_layer(weight: Tensor, bias: Tensor) -> nn.Module:
    linear = nn.Linear(weight.shape[1], weight.shape[0])
    linear.weight, linear.bias = nn.Parameter(weight), nn.Parameter(bias)
    return nn.Sequential(linear, nn.Tanh())


def run_and_inspect_x(trial: Trial) -> None:
    layers = trial.args["layers"] = [_tanh_layer(*pair) for pair in trial.args["layers"]]
    x, old = trial.args["x"], trial.extra["old_gradient"]
    if old is not None:
        x.requires_grad_().grad = old.clone()
    order = list(layers)
    with explaining(_AUTOGRAD_ERRORS):
        trial.record("output", trial.call())
    if x.requires_grad != (old is not None):
        raise Violation(
            "requires-grad-changed",
            _(
                "After the call, the caller's `x.requires_grad` is {requires_grad}, and it was not before. "
                "How can you get a tensor of your own, with the same numbers, to track instead?"
            ).format(requires_grad=x.requires_grad),
        )
    if not (x.grad is None if old is None else x.grad is not None and torch.equal(x.grad, old)):
        raise Violation(
            "callers-grad-changed",
            _(
                "After the call, the caller's `x.grad` has changed. A clone stays connected to its original. "
                "What cuts that connection?"
            ),
        )
    if layers != order:
        raise Violation("input-changed", _("Your code changed the list `layers`, which the caller still needs."))
    trial.record("the output of a second call", trial.call())


EXERCISES = [
    Exercise("Residual", residual_cases, points=1, driver=run_around_a_sublayer),
    Exercise("gradient_norms", gradient_cases, points=3, driver=run_and_inspect_x, gradients=False),
]
