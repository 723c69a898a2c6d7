"""Cases with what the solution gives on them, and what known mistakes give. The public ones are stored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from torch import Tensor

from grader.catalogue import Catalogue, Lesson
from grader.checking.judge.blends import Blends
from grader.checking.observe.packing import unpack
from grader.contract import Case, twists
from grader.errors import GraderError
from grader.language import _


@dataclass
class Expected:
    """What the solution does on one case, in float64."""

    recorded: dict[str, Any]
    gradients: dict[str, Any]
    sample_shapes: dict[str, tuple[int, ...]]
    # Probes that the solution itself sets off here, and that therefore mean nothing.
    idle_probes: list[str]
    # See `watching_steps`.
    steps: dict[str, Any] = field(default_factory=dict)


@dataclass
class KnownMistake:
    id: str
    says: str
    asks: str
    # For each case, what the mistake gives where it differs from the solution: {"recorded": ...} or
    # {"gradients": ...}; {} where it does not differ; None where it gives nothing.
    results: list[dict[str, dict[str, Any]] | None]


@dataclass
class Reference:
    cases: list[Case]
    expected: list[Expected]
    mistakes: list[KnownMistake] = field(default_factory=list)
    # The lesson's names for the axes of each argument.
    axes: dict[str, list[str]] = field(default_factory=dict)
    # These go by the numbers of the cases that `for_naming` keeps.
    blends: Blends | None = None

    def only(self, wanted: Callable[[Case], bool]) -> "Reference":
        """Return some of the cases, with all that is known of them."""
        kept = [number for number, case in enumerate(self.cases) if wanted(case)]
        mistakes = [replace(it, results=[it.results[number] for number in kept]) for it in self.mistakes]
        return Reference([self.cases[n] for n in kept], [self.expected[n] for n in kept], mistakes, self.axes)

    def written(self) -> "Reference":
        """Return the cases without their twists, which come last."""
        return self.only(lambda case: not case.twist)

    def for_naming(self) -> "Reference":
        """Return the written cases, and the fresh ones right after them."""
        return replace(self.only(lambda case: case.twist in ("", twists.FRESH)), blends=self.blends)

    def to_plain(self) -> dict[str, Any]:
        lists = {key: [vars(item) for item in getattr(self, key)] for key in ("cases", "expected", "mistakes")}
        return lists | {"axes": self.axes, "blends": self.blends and vars(self.blends)}


def public_reference(catalogue: Catalogue, name: str) -> Reference:
    return _stored_reference(catalogue.homes[name], name)


@lru_cache(maxsize=256)
def _stored_reference(lesson: Lesson, name: str) -> Reference:
    try:
        plain = unpack(lesson.reference_path(name).read_bytes())
    except (OSError, ValueError) as error:
        raise GraderError(
            _("The reference tensors of {name} are missing or damaged: {error}").format(name=name, error=error)
        ) from error
    cases, expected = [Case(**case) for case in plain["cases"]], [Expected(**it) for it in plain["expected"]]
    for case, results in zip(cases, expected, strict=True):
        tensors = (item for item in results.recorded.items() if isinstance(item[1], Tensor) and item[1].numel())
        case.glimpse = None if case.twist else next(tensors, None)
    mistakes = [KnownMistake(**mistake) for mistake in plain["mistakes"]]
    return Reference(
        cases, expected, mistakes, plain.get("axes", {}), plain.get("blends") and Blends(**plain["blends"])
    )
