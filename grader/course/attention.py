"""Who needs an instructor's attention, and why."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from grader.course.late import names_of_nobody
from grader.course.notes import is_doubt, without_mark
from grader.course.register import Register
from grader.course.standings import Standing

# In the order of urgency.
KINDS = ("unreadable", "to check", "missing", "unmarked", "timed out", "late", "repaired")


class Item(NamedTuple):
    student: str
    detail: str = ""


def warnings(register: Register) -> Iterator[str]:
    """Yield what concerns the course as a whole."""
    if outdated := register.outdated():
        yield f"Checks or points have changed since the last grading of {', '.join(outdated)}: run `grader regrade`."
    for who, problem in register.matching.problems():
        yield f"{who} {problem}. Say who it is under [students] in policy.toml."
    for key in names_of_nobody(register):
        yield f"In policy.toml, {key} names no student so far."


def needs_attention(register: Register, lesson: str) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = defaultdict(list)
    standings = [standing for standing in register.standings if standing.record.lesson == lesson]
    for standing in standings:
        for kind, detail in _concerns(standing):
            found[kind].append(Item(standing.record.student, detail))
    present = {register.matching.person_of.get(standing.record.student) for standing in standings}
    found["missing"] = [Item(str(person)) for person in register.matching.people if person not in present]
    return {kind: found[kind] for kind in KINDS if found[kind]}


def duration(time: timedelta) -> str:
    hours, minutes = divmod(int(-(-time.total_seconds() // 60)), 60)
    return " ".join(f"{n} {unit}" for n, unit in ((hours // 24, "d"), (hours % 24, "h"), (minutes, "min")) if n)


def _concerns(standing: Standing) -> Iterator[tuple[str, str]]:
    record = standing.record
    if record.failure:
        yield "unreadable", f"{record.arrival.file}: {record.failure.message}"
    notes = [*record.arrival.doubts, *record.repairs]
    yield from (("to check", without_mark(note)) for note in notes if is_doubt(note))
    if repairs := [note for note in notes if not is_doubt(note)]:
        yield "repaired", "; ".join(repairs)
    if standing.unmarked:
        yield "unmarked", ""
    for score in standing.scores:
        if score.needs_second_look:
            yield "to check", f"{score.name} has a manual mark from before its points or its result changed"
        if score.status in ("timeout", "crashed"):
            yield "timed out", score.outcome.message.partition("\n")[0].lstrip("✗ ")
    if standing.late_by is not None and standing.late_by > timedelta():
        yield "late", f"{duration(standing.late_by)}, penalty {standing.penalty:g}"
    elif standing.late_by is None and record.arrival.late:
        yield "late", "by Canvas's word. A penalty needs a due date, and its time under [handed_in] in policy.toml"
