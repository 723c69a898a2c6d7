"""The sinusoidal table, the rotation that shifts it, and the two modules that add positions."""

from collections.abc import Iterator

from torch import nn

from grader.contract import Case, Draw, Exercise, Trial, Violation, find, positions_apart, rows_apart, run_once
from grader.language import _


def table_cases(draw: Draw) -> Iterator[Case]:
    yield Case("an even width", {"length": draw.size(9, 14), "d_model": draw.size(6, 12, step=2)})
    side = draw.size(6, 12, step=2)
    yield Case("a square table, another base", {"length": side, "d_model": side, "base": draw.number(20, 90)})
    yield Case("an odd width", {"length": draw.size(10, 15), "d_model": draw.size(5, 11, step=2)})
    yield Case("a single position", {"length": 1, "d_model": draw.size(4, 10, step=2)})
    yield Case("a single pair", {"length": draw.size(3, 8), "d_model": 2})


def run_table(trial: Trial) -> None:
    try:
        run_once(trial)
    except (RuntimeError, IndexError, ValueError) as error:
        # The even widths come first, so this is shown only to those whose code copes with them.
        if trial.args["d_model"] % 2 == 0:
            raise
        raise Violation(
            "odd-width-crashes",
            _(
                "Your code stops on an odd width, with {error}. The last sine has no partner. How many sine "
                "columns are there, and how many cosine columns?"
            ).format(error=type(error).__name__),
        ) from error


def shift_cases(draw: Draw) -> Iterator[Case]:
    D = draw.size(6, 12, step=2)
    yield Case("a step forwards", {"offset": draw.size(2, 7), "d_model": D})
    yield Case("a step backwards", {"offset": -draw.size(2, 7), "d_model": D - 2})
    yield Case("another base", {"offset": draw.size(3, 8), "d_model": D, "base": draw.number(20, 90)})
    yield Case("no step at all", {"offset": 0, "d_model": D})
    yield Case("a single pair", {"offset": draw.size(1, 4), "d_model": 2})


def module_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, B: int, T: int, D: int, max_len: int) -> Case:
        return Case(name, {"x": draw.normal(B, T, D)}, init={"d_model": D, "max_len": max_len})

    T, D, n = draw.size(3, 5), draw.size(6, 12, step=2), draw.size(4, 6, step=2)
    yield case("shorter than max_len", 2, T, D, T + 4)
    yield case("all axes equally long", n, n, n, n + 3)
    yield case("exactly max_len, an odd width", 2, T, D + 1, T)
    yield case("a single token", 3, 1, D, T + 2)
    yield case("a batch of one", 1, T, D, T + 1)


def run_with_table(trial: Trial) -> None:
    fresh = trial.construct()
    # `build` has its own words for what is not a working module.
    if isinstance(fresh, nn.Module) and hasattr(fresh, "_buffers"):
        table = find(fresh, "table")
        if isinstance(table, nn.Parameter):
            raise Violation(
                "table-is-a-parameter",
                _(
                    "`table` is a parameter, but the waves are fixed and nothing here is learned. What else can a "
                    "module own, besides parameters?"
                ),
            )
        if not any(table is buffer for buffer in fresh.buffers()):
            raise Violation(
                "not-a-buffer",
                _(
                    "`table` is a plain attribute, so `.to(device)` would leave it behind. How do you tell a "
                    "module about a tensor that it owns but does not learn?"
                ),
            )
        if table.shape != (shape := (trial.init["max_len"], trial.init["d_model"])):
            raise Violation(
                "table-shape",
                _(
                    "`table` has shape {got}, and should have shape {shape}: a row for each position, and no axis "
                    "for the batch."
                ).format(got=tuple(table.shape), shape=shape),
            )
    run_once(trial)
    trial.record("table", trial.target.table)


_PROBES = (rows_apart("x"), positions_apart("x"))

EXERCISES = [
    Exercise("sinusoidal_table", table_cases, points=3, driver=run_table, picture="output"),
    Exercise("shift_matrix", shift_cases, points=3, picture="output"),
    Exercise("SinusoidalPositions", module_cases, points=2, driver=run_with_table, probes=_PROBES),
    Exercise("LearnedPositions", module_cases, points=2, probes=_PROBES),
]
