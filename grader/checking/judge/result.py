"""The outcome of a check, and its text."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from grader.checking.extract.program import Program
from grader.checking.extract.work import Answer
from grader.language import _, current_language, speaking

if TYPE_CHECKING:
    from torch import Tensor

Status = Literal["passed", "failed", "unanswered", "timeout", "crashed"]


@dataclass(frozen=True)
class Result:
    exercise: str
    status: Status
    headline: str
    details: tuple[str, ...] = ()
    # The stable ids of the mistakes that the evidence names, joined by "+".
    mistake: str = ""
    notes: tuple[str, ...] = ()
    printed: str = ""
    # Where a picture helps: the expected matrix, the student's, its name, and the element that the text cites.
    picture: "tuple[Tensor, Tensor, str, tuple[int, int]] | None" = None
    # Whether the answer gives results of the right form everywhere, so that an experiment can run on it.
    usable: bool = False
    # Whether only general findings explain the failure, so that the probes are worth running.
    vague: bool = False
    # Whether the failure that is shown is an exception in the answer.
    raised: bool = False
    # What an instructor should look at: "package" or "code", and a sentence in English.
    doubts: tuple[tuple[str, str], ...] = ()
    language: str = field(default_factory=current_language)
    # What was checked, if anything: the answer as it was found, and with the parts that it ran on.
    answer: Answer | None = field(default=None, repr=False)
    program: Program | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def diagnosis(self) -> str:
        """How much it tells of a failure: "named", "narrowed down", "crash" (with the student's line) or "unnamed"."""
        if self.passed:
            return "noted" if self.notes else "passed"
        if self.mistake:
            return "narrowed down" if self.vague else "named"
        return "crash" if self.raised else "unnamed"

    def lines(self) -> list[str]:
        sign = {"passed": "✓", "unanswered": "○"}.get(self.status, "✗")
        with speaking(self.language):
            body = [*self.details, *(_("Note: {note}").format(note=note) for note in self.notes)]
            if self.printed.strip():
                body += [_("Your code printed:"), *(f"  {line}" for line in self.printed.rstrip().splitlines()[:20])]
        return [f"{sign} {self.exercise}: {self.headline}", *(f"  {line}" for line in body)]

    def __str__(self) -> str:
        return "\n".join(self.lines())
