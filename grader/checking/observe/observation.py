"""What observing an answer yields: plain data, with no verdict in it."""

from dataclasses import dataclass, field, fields
from typing import Any

from grader.language import _

# In the place of a dtype, for a case that was spared.
NOT_RUN = "not run"


@dataclass
class CaseRun:
    """One case in one precision."""

    dtype: str
    recorded: dict[str, Any] = field(default_factory=dict)
    gradients: dict[str, Any] = field(default_factory=dict)
    samples: dict[str, Any] = field(default_factory=dict)
    # An exception: its class and that class's bases, its message, and the student's line.
    error_types: list[str] = field(default_factory=list)
    error_text: str = ""
    error_line: str = ""
    # The names on that line, each with its shape, its value or its type.
    error_values: dict[str, Any] = field(default_factory=dict)
    # The id and the sentence of a breach of the contract, and the same for each probe that found something.
    violation: list[str] = field(default_factory=list)
    probed: dict[str, str] = field(default_factory=dict)
    # See `watching_steps`.
    steps: dict[str, Any] = field(default_factory=dict)
    shortcut: str = ""
    gpu_fault: str = ""
    printed: str = ""

    @classmethod
    def from_plain(cls, plain: Any) -> "CaseRun":
        """Check data that has been near a student's code. Raises ValueError if it is not a run."""
        blank = cls("")
        if not isinstance(plain, dict) or set(plain) != {item.name for item in fields(cls)}:
            raise ValueError("not a run")
        if any(type(value) is not type(getattr(blank, key)) for key, value in plain.items()):
            raise ValueError("a field of the wrong type")
        run = cls(**plain)
        texts = [*run.error_types, *run.violation, *run.probed, *run.probed.values(), *run.error_values]
        shapes = (size for value in run.error_values.values() if isinstance(value, list) for size in value)
        if not all(type(size) is int for size in shapes):
            raise ValueError("a shape that is not of whole numbers")
        if not all(isinstance(step, list) and len(step) == 3 for step in run.steps.values()):
            raise ValueError("not a step")
        if len(run.violation) not in (0, 2) or not all(isinstance(text, str) for text in texts):
            raise ValueError("a finding that is not text")
        return run


@dataclass
class Observation:
    # For each case, one run per precision.
    runs: list[list[CaseRun]] = field(default_factory=list)
    # "timeout" or "crashed" if the answer did not come back, with the reason.
    stopped: str = ""
    reason: str = ""
    # The step that was running then, if the cases had not begun.
    stuck_at: int | None = None
    # How much of the time limit the cases took, where that is measured.
    share_of_limit: float = 0.0

    @classmethod
    def timed_out(cls, seconds: float) -> "Observation":
        return cls(
            stopped="timeout",
            reason=_("was stopped after {seconds:g} seconds. Is there a loop that never ends?").format(seconds=seconds),
        )
