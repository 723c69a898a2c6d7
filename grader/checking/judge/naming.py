"""Recognising a known mistake by its results, however the code spells it."""

from typing import Any

from grader.checking.judge.compare import compare
from grader.checking.judge.reference import KnownMistake, Reference
from grader.checking.observe.observation import NOT_RUN, CaseRun


def recognise(reference: Reference, runs: list[CaseRun]) -> tuple[KnownMistake, list[int]] | None:
    """Return the one mistake that fits all the results (a run per case), and the cases that show it."""
    fits = [(mistake, _evidence(mistake, reference, runs)) for mistake in reference.mistakes]
    most = max((len(cases) for _, cases in fits), default=0)
    best = [fit for fit in fits if len(fit[1]) == most]
    if len({mistake.id for mistake, _ in best}) > 1:
        stops = [not run.recorded for run in runs]
        alike = [fit for fit in best if [results is None for results in fit[0].results] == stops]
        best = alike if any(stops) and alike else best
    # If two different mistakes fit equally well, and stop in the same cases, the evidence supports neither.
    return best[0] if most and len({mistake.id for mistake, _ in best}) == 1 else None


def _evidence(mistake: KnownMistake, reference: Reference, runs: list[CaseRun]) -> list[int]:
    """Return the cases in which the answer is wrong just as the mistake is; none if any case contradicts it."""
    telling = []
    for index, (wrong, run) in enumerate(zip(mistake.results, runs, strict=True)):
        # Two spellings of one mistake may crash in different cases, so a crash counts neither way.
        if wrong is None or run.dtype == NOT_RUN:
            continue
        tolerance = reference.cases[index].tolerance
        recorded = reference.expected[index].recorded | wrong.get("recorded", {})
        if run.error_types or run.violation:
            recorded = {label: value for label, value in recorded.items() if label in run.recorded}
            if not wrong.get("recorded", {}).keys() & recorded.keys():
                continue
        if not _agree(run.recorded, recorded, tolerance):
            return []
        if not _agree(run.gradients, wrong.get("gradients", {}), tolerance):
            return []
        if wrong:
            telling.append(index)
    return telling


def _agree(got: dict[str, Any], expected: dict[str, Any], tolerance: float) -> bool:
    return not any(compare(got.get(label), value, tolerance) for label, value in expected.items())
