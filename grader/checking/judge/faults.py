"""What is wrong with one run, if anything, by comparison with what the solution did."""

from collections.abc import Sized
from dataclasses import dataclass

import torch
from torch import Tensor

from grader.checking.judge.compare import Difference, compare
from grader.checking.judge.crashes import explain_crash
from grader.checking.judge.reference import Expected
from grader.checking.observe.observation import CaseRun
from grader.contract import Case, Exercise, Violation
from grader.contract.plain import describe
from grader.language import _

# How a driver labels the values that a new module starts with.
_INITIAL = "initial "


@dataclass(frozen=True)
class Fault:
    # "shortcut", "crash", "contract", "type", "shape", "dtype", "values" or "gradient".
    kind: str
    headline: str
    details: tuple[str, ...] = ()
    mistake: str = ""
    # The result whose shape or values are wrong.
    label: str = ""
    index: tuple[int, ...] = ()


def find_fault(exercise: Exercise, case: Case, expected: Expected, run: CaseRun) -> Fault | None:
    if run.shortcut:
        advice = _("That is the right call in a real project. Here the point is to write what is inside it.")
        return Fault(
            "shortcut",
            _("uses the built-in `{shortcut}`").format(shortcut=run.shortcut),
            (advice,),
            "built-in-shortcut",
        )
    if case.raises:
        return _refusal_fault(case.raises, run)
    if run.violation:
        return Fault("contract", _("does not yet do what the task asks"), (run.violation[1],), run.violation[0])
    # A result that is already wrong says more than the crash that it then causes.
    for label, value in expected.recorded.items():
        if run.error_types and label not in run.recorded:
            break
        got = run.recorded.get(label)
        if difference := compare(got, value, case.tolerance, run.dtype):
            return result_fault(label, got, value, difference, run.dtype)
    if run.error_types:
        return Fault("crash", *explain_crash(run))
    return _gradient_fault(case, expected, run) or _sample_fault(exercise, case, expected, run)


def _refusal_fault(wanted: str, run: CaseRun) -> Fault | None:
    if wanted in run.error_types:
        return None
    instead = (
        _("It raised {error}: {message}").format(error=run.error_types[0], message=run.error_text)
        if run.error_types
        else _("It raised nothing.")
    )
    return Fault("contract", _("should raise {wanted}").format(wanted=wanted), (instead,), "error-not-raised")


def result_fault(label: str, got: object, expected: object, difference: Difference, dtype: str) -> Fault:
    kind, detail = difference.kind, difference.detail
    shown = _(label)
    if kind == "values" and label.startswith(_INITIAL):
        advice = _("The task says which values a new module starts with. Which does your `__init__` give it?")
        return Fault(kind, _("wrong {label}").format(label=shown), (detail, advice), "initial-values")
    if kind == "values":
        subject = (
            _("shapes are right, values differ")
            if label == "output"
            else _("wrong values in {label}").format(label=shown)
        )
        return Fault(kind, subject, (detail,), label=label, index=difference.index)
    if kind == "shape" and isinstance(expected, list | tuple) and isinstance(got, Sized) and len(got) != len(expected):
        return Fault(kind, _("wrong length of {label}").format(label=shown), (detail,), label=label)
    if kind == "shape":
        return Fault(kind, _("wrong shape of {label}").format(label=shown), (detail,), label=label)
    if kind == "dtype":
        advice = _("Where does your code choose or change a dtype?")
        if dtype == "float64" and difference.dtype == "float64":
            advice = _(
                "Where does your code choose or change a dtype? A result keeps that of its input, and the "
                "checks try float64 too."
            )
        return Fault(kind, _("wrong dtype of {label}").format(label=shown), (detail, advice), "wrong-dtype")
    if got is None:
        advice = _("A function that ends without `return` gives None. Is one missing?")
        return Fault(kind, _("{label} is None").format(label=shown), (advice,), "missing-return")
    if isinstance(got, tuple) and isinstance(expected, Tensor):
        advice = _("Does a call in your code return a pair, of which you need one half? Or is there a stray comma?")
        return Fault(
            kind,
            _("{label} is {what}, not one tensor").format(label=shown, what=describe(got)),
            (advice,),
            "tuple-for-tensor",
        )
    return Fault(kind, _("wrong type of {label}").format(label=shown), (detail,), "wrong-type")


def _gradient_fault(case: Case, expected: Expected, run: CaseRun) -> Fault | None:
    for name, value in expected.gradients.items():
        got = run.gradients.get(name)
        if value is None or not (
            difference := compare(torch.zeros_like(value) if got is None else got, value, case.tolerance)
        ):
            continue
        if got is None:
            advice = _("Does the way from it to the result pass through `.detach()`, `.data`, `.item()` or NumPy?")
            return Fault(
                "gradient",
                _("values are right, but `{name}` gets no gradient").format(name=name),
                (advice,),
                "no-gradient",
            )
        advice = _("Training would go astray. Is a step cut off from autograd, or does it pass through infinity?")
        headline = _("values are right, but the gradient of `{name}` differs").format(name=name)
        return Fault("gradient", headline, (difference.detail, advice), "wrong-gradient")
    return None


def _sample_fault(exercise: Exercise, case: Case, expected: Expected, run: CaseRun) -> Fault | None:
    for label, shape in expected.sample_shapes.items():
        got, form = run.samples.get(label), torch.zeros(shape, dtype=torch.float64)
        difference = compare(got, form, torch.inf, run.dtype)
        if difference:
            return result_fault(label, got, form, difference, run.dtype)
    try:
        for holds in exercise.properties if expected.sample_shapes else ():
            holds(case, {label: run.samples[label].double() for label in expected.sample_shapes}, expected.recorded)
    except Violation as violation:
        return Fault("values", _("shapes are right, the behaviour is not"), (str(violation),), violation.mistake)
    return None
