"""What an instructor reads in the terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from grader.course.attention import warnings
from grader.course.batch import Run
from grader.course.notes import doubt, is_doubt
from grader.course.register import Register

_MOST_ROWS = 40


def say(lines: Iterable[str]) -> None:
    for line in lines:
        _console().print(_printable(line), soft_wrap=True)


def print_run(run: Run) -> None:
    given = {(entry.student, entry.lesson) for entry in run.entries}
    standings = [standing for standing in run.register.standings if standing.key in given]
    if len(standings) <= _MOST_ROWS:
        rows = []
        for standing in standings:
            statuses = ", ".join(f"{n} {status}" for status, n in Counter(s.status for s in standing.scores).items())
            rows.append((*standing.key, _out_of(standing.total, standing.max_points), statuses))
        _print_table(("Student", "Notebook", "Points", "Exercises"), rows)
    if run.changes:
        moved = [
            (c.student, c.notebook, _out_of(c.points_before, c.max_before), _out_of(c.points, c.max_points), c.why)
            for c in run.changes[:_MOST_ROWS]
        ]
        _print_table(("Score moved", "Notebook", "From", "To", "Why"), moved)
    for entry in run.entries:
        if entry.outcome in ("unreadable", "error") or any(is_doubt(note) for note in entry.notes):
            say([f"{entry.outcome}: {entry.file.name}: {'; '.join(entry.notes)}"])
    say(f"{r.failure.status}: {r.student}, {r.lesson}: {r.failure.message}" for r in run.regraded if r.failure)
    if run.entries:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(e.outcome for e in run.entries).items())
        say([f"Files: {counts}. The fate of each is in {run.register.course.handins}"])
    if run.regraded or not run.entries:
        say([f"Stored hand-ins graded again: {len(run.regraded)}." + ("" if run.changes else " No score moved.")])
    if run.changes:
        totals = sum(change.points_moved for change in run.changes)
        others = f", and {rest} more with the same total as before" if (rest := len(run.changes) - totals) else ""
        say([f"Scores that moved: {totals}{others}. All are listed in {run.changes_file}"])
    print_register(run.register)


def print_register(register: Register) -> None:
    course = register.course
    say(map(doubt, warnings(register)))
    if unmarked := sum(len(standing.unmarked) for standing in register.standings):
        say([f"Written answers to mark with `grader mark`: {unmarked}."])
    say([f"Scores:       {course.scores}", f"Class report: {course.report}"])
    if register.standings:
        example = max(register.standings, key=lambda standing: sum(bool(s.outcome.mistake) for s in standing.scores))
        say([f"Feedback:     {course.feedback_path(*example.key)} (one page per hand-in)"])


def print_roster(register: Register) -> None:
    people = register.matching.people
    say([f"The roster has {len(people)} students, from {people[0]} to {people[-1]}."])
    if register.standings:
        say(f"No hand-in so far: {person}" for person in register.matching.without_hand_in())
    say(map(doubt, warnings(register)))


def _out_of(points: float | None, most: float) -> str:
    return "none" if points is None else f"{points:g}/{most:g}"


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(_printable, row))
        _console().print(table, "")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _printable(text: str) -> Text:
    # A file's name is the student's text, and must not steer the terminal.
    return Text("".join(letter if letter.isprintable() or letter == "\u3000" else "?" for letter in text))
