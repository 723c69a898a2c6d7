"""Trying a twist on the solution, which decides whether it can be asked of anybody."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.checking.judge.faults import find_fault
from grader.checking.judge.reference import Expected, Reference
from grader.checking.judge.twisted import is_finite
from grader.checking.observe.one_case import rehearse, run_case, run_twist, unwatched
from grader.contract import Case, Draw, Exercise, run_once, twists
from grader.contract.plain import leaves
from grader.course.grading.cases import CPU, MARGIN

Twist = tuple[Case, Expected]


class Bench:
    def __init__(self, solution: Any, exercise: Exercise, written: Reference) -> None:
        self.solution, self.exercise = solution, exercise
        self.written = [case for case in written.cases if not case.raises]
        # A twist finds its base by name, and has no use for a case that is judged by chance.
        first = {
            case.name: (case, it) for case, it in reversed(list(zip(written.cases, written.expected, strict=True)))
        }
        self._bases = {name: pair for name, pair in reversed(first.items()) if not pair[1].sample_shapes}
        self.bases = [case for case, _ in self._bases.values() if not case.raises]

    def base_of(self, case: Case) -> tuple[Case, Expected]:
        return self._bases[case.name]

    def runs(self, case: Case) -> bool:
        try:
            rehearse(self.solution, self.exercise, case, CPU)
        except Exception:
            return False
        return True

    def constructs(self, case: Case) -> bool:
        """Say whether the solution's constructor takes these arguments, even if the call's then do not fit."""
        made = []
        trial = unwatched(self.solution, self.exercise, replace(case, twist=twists.REHEARSAL), CPU)
        trial.meanwhile = lambda: made.append(True)
        with suppress(Exception):
            (self.exercise.driver or run_once)(trial)
        return bool(made)

    def results(self, case: Case) -> tuple[Case, dict[str, Any]] | None:
        """Return a changed case, with weights that fit, and what the solution gives, if that is well defined."""
        base = self.base_of(case)[0]
        run = run_case(self.solution, self.exercise, case, torch.float64, CPU)
        if run.violation and base.weights:
            case, draw = replace(case, weights={}), Draw(f"twist/{self.exercise.name}/{case.init}", hidden=False)
            run = run_case(self.solution, self.exercise, case, torch.float64, CPU, draw=draw)
        empty = any(0 in value.shape for value in leaves(run.recorded) if isinstance(value, Tensor | np.ndarray))
        if run.error_types or run.violation or run.samples or empty or not is_finite(run.recorded):
            return None
        return case, run.recorded

    def twist(self, case: Case, changed: bool = False) -> Twist | None:
        """Return a twist with its results if the solution passes it clearly. With `changed`, its inputs are new."""
        base, expected = self.base_of(case)
        if not (found := self.results(case) if changed else (case, expected.recorded)):
            return None
        case, expected = found[0], Expected(found[1], {}, {}, [])
        run = run_twist(self.solution, self.exercise, case, base, CPU)
        if find_fault(self.exercise, replace(case, tolerance=case.tolerance / MARGIN), expected, run):
            return None
        return replace(case, weights={} if case.weights is base.weights else case.weights), expected
