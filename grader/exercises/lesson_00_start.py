"""Just enough PyTorch: shapes, broadcasting, views, modules, gradients and one step of training."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Exercise, Trial, Violation, find, rows_apart
from grader.language import _

from .drivers import with_initial_values

# Each under its own formula, so that a message can show which one was used.
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "(x ** 2).sum()": lambda x: (x**2).sum(),
    "(3 * x).sin().mean()": lambda x: (3 * x).sin().mean(),
    "x.prod()": lambda x: x.prod(),
    "x ** 3": lambda x: x**3,
}


def count_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    yield Case("a small batch", {"x": draw.normal(B, T, D)})
    yield Case("one sentence", {"x": draw.normal(1, T + 4, D)})
    yield Case("wide vectors", {"x": draw.normal(2, B, draw.size(9, 14))})


def stretch_cases(draw: Draw) -> Iterator[Case]:
    B, T, D = draw.sizes(3, low=3)
    for name, shape in [
        ("a matrix", (T, D)),
        ("a square matrix", (D, D)),
        ("three axes", (B, T, D)),
        ("three equally long axes", (3, 3, 3)),
        ("a single row", (D + 2,)),
    ]:
        # Shuffled steps keep a row's entries apart: at a tie, right answers have different gradients.
        steps = draw.normal(*shape).argsort(-1) + draw.uniform(*shape, high=0.6)
        x = steps * draw.uniform(*shape[:-1], 1, low=0.3, high=2) + draw.normal(*shape[:-1], 1, mean=-2, std=2)
        yield Case(name, {"x": x})


def deal_cases(draw: Draw) -> Iterator[Case]:
    B, P, C = draw.sizes(3)
    for name, count, players, cards in [
        ("several decks", B, P, C),
        ("as many cards in a hand as players", 2, P + 1, P + 1),
        ("one deck", 1, C, P),
        ("one player", B, 1, C),
    ]:
        decks = torch.tensor(draw.shuffled(range(count * players * cards))).view(count, -1)
        yield Case(name, {"decks": decks, "n_players": players})


def polynomial_cases(draw: Draw) -> Iterator[Case]:
    degree, N = draw.size(2, 5), draw.size(7, 10)
    for name, highest, shape in [
        ("a list of points", degree, [N]),
        ("as many points as coefficients", degree, [degree + 1]),
        ("a matrix of points", degree + 1, [2, N]),
        ("a straight line", 1, [N]),
    ]:
        yield Case(name, {"x": draw.uniform(*shape, low=-1.5, high=1.5)}, init={"degree": highest})


def run_polynomial(trial: Trial) -> None:
    fresh = trial.construct()
    if isinstance(fresh, nn.Module):
        _inspect_powers(fresh, trial.init["degree"])
    with_initial_values("coefficients")(trial)


def _inspect_powers(module: nn.Module, degree: int) -> None:
    powers = find(module, "powers")
    if not any(powers is buffer for buffer in module.buffers()):
        kind = _("a parameter") if isinstance(powers, nn.Parameter) else _("a plain attribute")
        raise Violation(
            "not-a-buffer",
            _(
                "`powers` is {kind}. It should move with the module and never be trained. Which method of "
                "nn.Module registers such a tensor?"
            ).format(kind=kind),
        )
    # As a list, since integers and floats are both right.
    if powers.tolist() != list(range(degree + 1)):
        raise Violation(
            "wrong-powers",
            _(
                "`powers` holds {values!r:.100}, and should run from 0 to {degree}, with both ends. Where "
                "does `torch.arange(n)` start, and where does it stop?"
            ).format(values=powers.tolist(), degree=degree),
        )


def gradient_cases(draw: Draw) -> Iterator[Case]:
    N, D = draw.sizes(2, low=3)
    names = ["a vector", "a matrix", "entries that affect each other", "a single number"]
    for name, formula, shape in zip(names, _FUNCTIONS, [(N,), (N, D), (D,), ()], strict=True):
        yield Case(name, {"f": formula, "x": draw.uniform(*shape, low=0.6, high=1.8)})


def run_on_untracked_input(trial: Trial) -> None:
    if "f" in trial.args:
        trial.args["f"] = _FUNCTIONS[trial.args["f"]]
    trial.record("output", trial.call())
    for name, value in trial.args.items():
        if isinstance(value, Tensor) and value.requires_grad:
            raise Violation(
                "input-now-tracked",
                _(
                    "Your code switched on `requires_grad` for the caller's own `{name}`, so gradients would pile "
                    "up in it from call to call. Could you work on a copy?"
                ).format(name=name),
            )


def nudge_cases(draw: Draw) -> Iterator[Case]:
    N, V = draw.sizes(2, low=3)
    for name, rows, classes in [("several examples", N, V), ("as many examples as classes", V, V), ("one row", 1, N)]:
        logits, labels = draw.normal(rows, classes, std=1.5), draw.ids(rows, high=classes)
        yield Case(name, {"logits": logits, "labels": labels, "lr": draw.number(1.5, 3)})
    logits, labels = draw.normal(2, V, std=1.5), draw.ids(2, high=V)
    yield Case("a smaller rate", {"logits": logits, "labels": labels, "lr": draw.number(0.2, 0.6)})


EXERCISES = [
    Exercise("count_vectors", count_cases, returns=("the result",), gradients=False),
    Exercise("stretch_rows", stretch_cases, probes=(rows_apart("x"),)),
    Exercise("deal_cards", deal_cases, points=2, picture="output"),
    Exercise("LearnedPolynomial", polynomial_cases, points=2, driver=run_polynomial),
    Exercise("gradient_at", gradient_cases, driver=run_on_untracked_input, gradients=False),
    Exercise("nudge_logits", nudge_cases, points=2, driver=run_on_untracked_input, gradients=False, optimizer=True),
]
