"""The second half of a check: turn an observation into a result. No student's code runs here."""

from dataclasses import replace

from grader.checking.judge.example import describe_case
from grader.checking.judge.explaining import Faults, explain
from grader.checking.judge.faults import find_fault
from grader.checking.judge.reference import Reference
from grader.checking.judge.result import Result
from grader.checking.judge.twisted import has_unseen_inputs, twist_fault
from grader.checking.observe.observation import CaseRun, Observation
from grader.contract import Case, Exercise, twists
from grader.language import _


def judge(exercise: Exercise, seen: Observation, public: Reference, hidden: Reference | None = None) -> Result:
    """Judge runs of the public cases, followed by runs of the hidden ones if there are any."""
    if seen.stopped:
        return Result(exercise.name, "timeout" if seen.stopped == "timeout" else "crashed", seen.reason)
    written = public.written()
    shown, unshown = seen.runs[: len(written.cases)], seen.runs[len(public.cases) :]
    notes = tuple({run.gpu_fault: None for runs in shown for run in runs if run.gpu_fault})[:1]
    if faults := _faults(exercise, written, shown):
        return replace(explain(exercise, public.for_naming(), seen.runs, faults), notes=notes)
    twisted = _twist_failure(exercise, public, seen.runs)
    faults = _faults(exercise, hidden, unshown) if hidden else {}
    # An answer that knows the public cases by heart fails any new input, whatever is special about it.
    if twisted and not (faults and _is_new(twisted[0], written)):
        return replace(twisted[1], notes=notes)
    if hidden and faults:
        # Nothing that the answer or the case says is repeated: it could carry the hidden numbers.
        kind = _(hidden.cases[min(faults)].name)
        advice = _("Hidden cases have other sizes and numbers. Does your code rely on those of the public ones?")
        headline = _('passes the public cases, but not the hidden case "{kind}"').format(kind=kind)
        return Result(exercise.name, "failed", headline, (advice,), "public-cases-only", usable=True)
    if seen.share_of_limit > 0.5:
        notes += (_("this took over half of the time limit, and may run out of time on a slower machine."),)
    headline = _("passed all {count} cases").format(count=len(shown) + len(unshown))
    return Result(exercise.name, "passed", headline, notes=notes, printed=shown[0][0].printed, usable=True)


def _is_new(twist: Case, written: Reference) -> bool:
    base = next(case for case in written.cases if case.name == twist.name)
    return has_unseen_inputs(twist) or twist.args.keys() != base.args.keys()


def _twist_failure(exercise: Exercise, public: Reference, runs: list[list[CaseRun]]) -> tuple[Case, Result] | None:
    for case, expected, tried in zip(public.cases, public.expected, runs, strict=False):
        if case.twist not in ("", twists.FRESH) and (fault := twist_fault(exercise, case, expected, tried[0])):
            headline = f"{fault.headline} ({describe_case(case)})"
            return case, Result(exercise.name, "failed", headline, fault.details, fault.mistake, usable=True)
    return None


def _faults(exercise: Exercise, reference: Reference, runs: list[list[CaseRun]]) -> Faults:
    faults = {}
    for index, (case, expected, tried) in enumerate(zip(reference.cases, reference.expected, runs, strict=True)):
        for run in tried:
            if fault := find_fault(exercise, case, expected, run):
                faults[index] = fault, run
                break
    return faults
