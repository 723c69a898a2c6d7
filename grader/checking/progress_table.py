"""A student's progress as a table."""

from collections.abc import Collection, Mapping, Sequence
from html import escape

from grader.catalogue import Catalogue
from grader.checking.judge.result import Result
from grader.columns import pad, width
from grader.language import N_, _

Results = Mapping[str, Sequence[Result]]
_STATUSES = {
    "failed": N_("{exercise} (failed)"),
    "unanswered": N_("{exercise} (unanswered)"),
    "timeout": N_("{exercise} (timeout)"),
    "crashed": N_("{exercise} (crashed)"),
}


def progress_as_text(catalogue: Catalogue, results: Results, seen: Collection[str] = ()) -> str:
    """Return a row per lesson: exercises passed, points, what to do next, and whose solutions were `seen` first."""
    rows = _rows(catalogue, results, seen)
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    widths[2] = max(widths[2], 7)
    padded = ((pad(it, widths[n], right=_is_count(n, row)) for n, it in enumerate(row)) for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def progress_as_html(catalogue: Catalogue, results: Results, seen: Collection[str] = ()) -> str:
    """For a notebook, where spaces cannot line up Japanese."""
    lines = []
    for number, row in enumerate(_rows(catalogue, results, seen)):
        tag, sides = "td" if number else "th", ("right" if _is_count(n, row) else "left" for n in range(len(row)))
        cells = (f'<{tag} style="text-align: {s}">{escape(c)}</{tag}>' for s, c in zip(sides, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _rows(catalogue: Catalogue, results: Results, seen: Collection[str]) -> list[list[str]]:
    everything = [result for lesson in results.values() for result in lesson]
    rows = [
        [_("Lesson"), _("Passed"), _("Points"), _("Next")],
        *([name, *_tally(catalogue, own), _next_step(own)] for name, own in results.items()),
        [_("Total"), *_tally(catalogue, everything), ""],
    ]
    if not any(result.exercise in seen for result in everything):
        return rows
    alone = (sum(it.passed and it.exercise not in seen for it in own) for own in (*results.values(), everything))
    names = (", ".join(it.exercise for it in own if it.exercise in seen) for own in results.values())
    added = zip(rows, (_("Solved alone"), *map(str, alone)), (_("Solution seen"), *names, ""), strict=True)
    return [[*row[:3], count, row[3], looked_at] for row, count, looked_at in added]


def _is_count(column: int, row: list[str]) -> bool:
    return 0 < column <= len(row) // 2


def _tally(catalogue: Catalogue, results: Sequence[Result]) -> tuple[str, str]:
    passed = [result for result in results if result.passed]
    earned, possible = (sum(catalogue.listing(r.exercise).points for r in group) for group in (passed, results))
    return f"{len(passed)}/{len(results)}", f"{earned:g}/{possible:g}"


def _next_step(results: Sequence[Result]) -> str:
    return next((_(_STATUSES[r.status]).format(exercise=r.exercise) for r in results if not r.passed), _("done"))
