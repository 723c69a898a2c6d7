"""Trying on a GPU what has passed on the CPU. On CUDA, one index out of range breaks the GPU until a restart."""

from dataclasses import replace
from typing import Any

import torch

from grader.catalogue import Catalogue
from grader.checking.checker import Observer
from grader.checking.judge.decide import judge
from grader.checking.judge.reference import public_reference
from grader.checking.judge.result import Result
from grader.language import N_, _

_BROKEN = N_(
    "the GPU has stopped working for this kernel, after an error on it such as an index out of range. Restart the "
    "kernel and run the cells again. To find the line at fault, run it on the CPU, which names the index."
)
_SIGNS = ("device-side assert", "illegal memory access")


def tried_on_gpu(result: Result, catalogue: Catalogue, observer: Observer) -> Result:
    """Add a note if an answer that passed fails through `observer`. The verdict stays the CPU's."""
    if not (result.passed and result.program):
        return result
    exercise = catalogue.exercise(result.exercise)
    # A case that is meant to raise may well do so through an index out of range, and so may a twist.
    reference = public_reference(catalogue, exercise.name).only(lambda case: not (case.raises or case.twist))
    again = judge(exercise, observer(result.program, exercise, reference.cases, False), reference)
    if again.passed:
        return result
    note = _("right on the CPU, which is what counts. On the GPU, which the experiments use: {what}")
    what = " | ".join([again.headline, *again.details[:2]])
    return replace(result, notes=(*result.notes, note.format(what=what)), usable=False)


def why_broken(device: str) -> str:
    """Say what to do if this process can no longer use its GPU; nothing if it can."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        # Running out of memory is not the end of it.
        return _(_BROKEN) if any(sign in str(error) for sign in _SIGNS) else str(error).splitlines()[0]
    return ""


def explain_in_kernel(result: Any) -> None:
    """Add that advice below IPython's own report of such an error."""
    if any(sign in str(getattr(result, "error_in_exec", None)) for sign in _SIGNS):
        print(_("Note: {note}").format(note=_(_BROKEN)))
