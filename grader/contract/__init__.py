"""The language in which a lesson's checks are written. These names are public: see docs/writing-checks.md."""

from grader.contract.draw import Draw
from grader.contract.model import Case, Exercise, Violation
from grader.contract.placement import mark_on_device
from grader.contract.plain import describe, dtype_name, snapshot
from grader.contract.probes import future_hidden, mask_obeyed, positions_apart, rows_apart
from grader.contract.student_lines import failing_line
from grader.contract.trial import Trial, run_once
from grader.contract.weights import find

__all__ = [
    "Case",
    "Draw",
    "Exercise",
    "Trial",
    "Violation",
    "describe",
    "dtype_name",
    "failing_line",
    "find",
    "future_hidden",
    "mark_on_device",
    "mask_obeyed",
    "positions_apart",
    "rows_apart",
    "run_once",
    "snapshot",
]
