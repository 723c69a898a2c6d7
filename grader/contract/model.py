"""An exercise, its cases, and a breach of its contract."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from grader.contract.draw import Draw
    from grader.contract.trial import Trial


class Violation(Exception):
    """A breach of the contract that can be put in a sentence, with the stable id of that mistake."""

    def __init__(self, mistake: str, message: str) -> None:
        super().__init__(message)
        self.mistake = mistake


@dataclass
class Case:
    """One set of inputs. Every value is plain data: tensors, numbers, strings, lists, dicts."""

    name: str
    # The call's arguments, in the order of the signature. One called "device" receives the check's device.
    args: dict[str, Any] = field(default_factory=dict)
    # The constructor's arguments, for a class.
    init: dict[str, Any] | None = None
    # Parameters by name. Those left out are drawn when the case is made.
    weights: dict[str, Tensor] = field(default_factory=dict)
    # Data for the exercise's own driver and properties.
    extra: dict[str, Any] = field(default_factory=dict)
    # The name of the exception that a right answer raises.
    raises: str | None = None
    # Arguments that are handed over non-contiguous.
    strided: tuple[str, ...] = ()
    tolerance: float = 1e-4
    # Set when a hidden set is made. Nothing about such a case is shown, so no notes are gathered on it.
    hidden: bool = False
    # Set when a public case is loaded: one of its right results. It only spares a wrong answer the later cases.
    glimpse: tuple[str, Tensor] | None = None
    # The rest is set on a twist, which the build makes out of the case of the same name. See `grader.contract.twists`.
    twist: str = ""
    # The argument that the twist is about.
    about: str = ""
    in_training: bool = False
    # For each run that goes with it and is not judged, the fields that differ.
    rehearsals: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Exercise:
    """What is asked of one answer cell."""

    name: str
    # Yields the cases. For a simple function it may instead return the arguments by name, which are drawn three times.
    cases: Callable[[Draw], Iterable[Case] | dict[str, Any]]
    points: float = 1
    # Runs the answer on a case and records what it does, beside the student's code. Default: `run_once`.
    driver: Callable[[Trial], object] | None = None
    # Each judges the random samples that the driver took, away from the student's code, or raises Violation.
    properties: tuple[Callable[[Case, dict[str, Tensor], dict[str, Any]], None], ...] = ()
    # Each looks for a general fault in an answer whose values are wrong. See `grader.contract.probes`.
    probes: tuple[Callable[[Trial], None], ...] = ()
    # The names of the results. More than one means a tuple; gradients are taken through the first.
    returns: tuple[str, ...] = ("output",)
    numpy: bool = False
    gradients: bool = True
    # Whether the driver or the answer builds an optimizer, which a grader then loads ahead of time.
    optimizer: bool = False
    # Built-ins that would do the exercise: operator names ("layer_norm") or paths ("torch.nn.LayerNorm").
    banned: tuple[str, ...] = ()
    # The result to draw beside the expected one when it is wrong.
    picture: str | None = None
    # Arguments that may be neither 0 nor of length 1, unless a case says so. Twists leave them as they are.
    no_edges: tuple[str, ...] = ()
    # The checks file that it is listed in. Set when that is loaded.
    defined_in: str = ""

    def draw_cases(self, draw: Draw) -> list[Case]:
        drawn: Any = self.cases(draw)
        if isinstance(drawn, dict):
            arguments: list[Any] = [drawn, self.cases(draw), self.cases(draw)]
            return [Case(f"random inputs {number}", args) for number, args in enumerate(arguments, 1)]
        return list(drawn)
