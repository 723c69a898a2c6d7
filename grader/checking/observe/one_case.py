"""One run of an answer on one case, with all that it gives, prints and raises."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from grader.checking.observe.observation import CaseRun
from grader.checking.observe.scene import values_on_the_line
from grader.checking.observe.watching_steps import watching_steps
from grader.contract import Case, Draw, Exercise, Trial, Violation, run_once, twists
from grader.contract.student_lines import failing_line
from grader.contract.torch_calls import TorchCalls

MAX_PRINTED = 2000
# Gives the error to show in the place of the one that was raised.
Explain = Callable[[BaseException], BaseException]


class _Printed(io.StringIO):
    """Keeps the start of what an answer prints."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, MAX_PRINTED - self.tell())])
        return len(text)


def run_case(
    answer: Any,
    exercise: Exercise,
    case: Case,
    dtype: torch.dtype,
    device: torch.device,
    explain: Explain = lambda error: error,
    draw: Draw | None = None,
    probing: bool = False,
) -> CaseRun:
    """Run one case. With `draw`, which is only for making cases, missing weights are added to it."""
    first_run = dtype == torch.float32
    torch_calls = TorchCalls(exercise.banned, device, tracking=first_run and device.type == "cpu" and not case.hidden)
    trial = Trial(answer, exercise, case, dtype, torch_calls, draw)
    run = CaseRun(str(dtype).removeprefix("torch."))
    with recording(run, explain), ExitStack() as hooks:

        def watch() -> None:
            if isinstance(trial.target, nn.Module):
                hooks.enter_context(watching_steps(trial.target, run.steps))

        if probing and not first_run:
            trial.meanwhile = watch
        (exercise.driver or run_once)(trial)
    run.recorded, run.gradients, run.samples = trial.recorded, trial.gradients, trial.samples
    run.shortcut, run.gpu_fault = torch_calls.shortcut, torch_calls.placement.fault
    if probing and first_run and not (run.error_types or run.violation):
        run.probed = _probe(trial)
    return run


def run_twist(
    answer: Any,
    exercise: Exercise,
    case: Case,
    base: Case,
    device: torch.device,
    explain: Explain = lambda error: error,
) -> CaseRun:
    """Run a twist of `base`, whose weights it takes unless it has its own."""
    trial = unwatched(answer, exercise, replace(case, weights=case.weights or base.weights), device)

    def rehearse_all() -> None:
        for changes in case.rehearsals:
            same_instance = case.twist != twists.SHARED and "init" not in changes
            with suppress(Exception):
                built = rehearse(
                    answer, exercise, replace(case, **changes), device, trial.module if same_instance else None
                )
                trial.module = built if same_instance else trial.module

    with recording(run := CaseRun("float32"), explain):
        if case.twist == twists.SHARED:
            trial.meanwhile = rehearse_all
        else:
            rehearse_all()
        (exercise.driver or run_once)(trial)
    run.recorded = trial.recorded
    return run


def rehearse(
    answer: Any, exercise: Exercise, case: Case, device: torch.device, module: nn.Module | None = None
) -> nn.Module | None:
    """Run a case only for the state that it may leave. Return the module that it was run on."""
    trial = unwatched(answer, exercise, replace(case, twist=twists.REHEARSAL, in_training=False), device)
    trial.module = module
    (exercise.driver or run_once)(trial)
    return trial.target if isinstance(trial.target, nn.Module) else None


def unwatched(answer: Any, exercise: Exercise, case: Case, device: torch.device) -> Trial:
    """The written cases have shown any built-in and any slip that only a GPU minds."""
    return Trial(answer, exercise, case, torch.float32, TorchCalls((), device, tracking=False), None)


def _probe(trial: Trial) -> dict[str, str]:
    found = {}
    trial.torch_calls.tracking = False
    for probe in trial.exercise.probes:
        # A probe that does not fit this case, or this answer, has nothing to say.
        with suppress(Exception), capturing(), torch.no_grad():
            try:
                probe(trial)
            except Violation as violation:
                found[violation.mistake] = str(violation)
    return found


@contextmanager
def capturing() -> Iterator[_Printed]:
    printed = _Printed()
    with redirect_stdout(printed), redirect_stderr(printed):
        yield printed


@contextmanager
def recording(run: CaseRun, explain: Explain) -> Iterator[None]:
    with capturing() as printed:
        try:
            yield
        except Violation as violation:
            run.violation = [violation.mistake, str(violation)]
        except (Exception, SystemExit) as raised:
            error = explain(raised)
            run.error_types = [kind.__name__ for kind in type(error).__mro__]
            run.error_text, run.error_line = str(error)[:MAX_PRINTED], failing_line(error)[:MAX_PRINTED]
            run.error_values = values_on_the_line(error)
    run.printed = "" if printed.closed else printed.getvalue()
