"""Linear regression: a NumPy function, a module, and a function that builds on lesson 01."""

from collections.abc import Iterator

from grader.contract import Case, Draw, Exercise, rows_apart


def points_near_a_line(draw: Draw) -> dict:
    x = draw.normal(draw.size(5, 12), mean=2)
    return {"x": x, "y": draw.number(1, 3) * x + draw.normal(len(x), mean=1)}


def regression_cases(draw: Draw) -> Iterator[Case]:
    n, D = draw.sizes(2)
    yield Case("several rows", {"x": draw.normal(n, D)}, init={"n_features": D})
    yield Case("a single row", {"x": draw.normal(1, D)}, init={"n_features": D})


EXERCISES = [
    Exercise("fit_line", points_near_a_line, points=3, numpy=True, banned=("numpy.polyfit",)),
    Exercise("Regression", regression_cases, points=2, probes=(rows_apart("x"),)),
    Exercise("correlation", points_near_a_line, points=1.5, banned=("corrcoef",)),
]
