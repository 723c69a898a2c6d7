"""Putting an exception from a student's code into plain words."""

import re

from grader.checking.judge.exceptions import COMMON
from grader.checking.observe.observation import CaseRun
from grader.language import _


def explain_crash(run: CaseRun) -> tuple[str, tuple[str, ...], str]:
    """Return a headline, details, and the id of the mistake if the exception itself names one."""
    kind = run.error_types[0]
    summary = f"{kind}: {run.error_text}"
    details = [*([run.error_line] if run.error_line else []), summary.splitlines()[0].rstrip(": ")]
    headline = _("stopped with {kind}").format(kind=kind)
    evidence = summary.replace("\n", " ") + "\n" + run.error_line
    for pattern, mistake, sentence in COMMON:
        if re.search(pattern, evidence):
            return headline, (*details, _(sentence)), mistake
    return headline, tuple(details), ""
