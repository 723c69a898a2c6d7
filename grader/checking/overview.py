"""A student's progress as a table."""

from collections.abc import Mapping, Sequence
from html import escape

from grader.checking.result import Result
from grader.columns import pad, width
from grader.exercises import EXERCISES
from grader.language import N_, _

_STATUSES = {
    "failed": N_("{exercise} (failed)"),
    "unanswered": N_("{exercise} (unanswered)"),
    "timeout": N_("{exercise} (timeout)"),
    "crashed": N_("{exercise} (crashed)"),
}


def overview(results: Mapping[str, Sequence[Result]]) -> str:
    """Return a row per lesson: exercises passed, points, and what to do next."""
    rows = _rows(results)
    first, second, third = (max(least, *(width(row[i]) for row in rows)) for i, least in enumerate((0, 6, 7)))
    return "\n".join(
        f"{pad(a, first)}  {pad(b, second, right=True)}  {pad(c, third, right=True)}  {d}".rstrip()
        for a, b, c, d in rows
    )


def overview_as_html(results: Mapping[str, Sequence[Result]]) -> str:
    """For a notebook, where spaces cannot line up Japanese."""
    lines = []
    for number, row in enumerate(_rows(results)):
        tag, sides = "td" if number else "th", ("left", "right", "right", "left")
        cells = (f'<{tag} style="text-align: {s}">{escape(c)}</{tag}>' for s, c in zip(sides, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _rows(results: Mapping[str, Sequence[Result]]) -> list[tuple[str, str, str, str]]:
    everything = [result for lesson in results.values() for result in lesson]
    return [
        (_("Lesson"), _("Passed"), _("Points"), _("Next")),
        *((name, *_tally(own), _next_step(own)) for name, own in results.items()),
        (_("Total"), *_tally(everything), ""),
    ]


def _tally(results: Sequence[Result]) -> tuple[str, str]:
    passed = [result for result in results if result.passed]
    earned, possible = (sum(EXERCISES[r.exercise].points for r in group) for group in (passed, results))
    return f"{len(passed)}/{len(results)}", f"{earned}/{possible}"


def _next_step(results: Sequence[Result]) -> str:
    return next((_(_STATUSES[r.status]).format(exercise=r.exercise) for r in results if not r.passed), _("done"))
