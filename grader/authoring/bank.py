"""The bank of right and wrong answers, kept as `solutions/variants/<lesson>.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

from grader.checking.extract import Work
from grader.checking.program import Program
from grader.checking.stand_ins import on_stand_ins, read_percent_file
from grader.errors import GraderError
from grader.exercises import EXERCISES, LESSONS, earlier_than
from grader.paths import SOLUTIONS


@dataclass(frozen=True)
class Variant:
    exercise: str
    right: bool
    # A right variant's description, or a wrong one's mistake id (empty if none can be named).
    id: str
    code: str
    # What the student is told. A wrong variant without it is named by another variant or by a general rule.
    says: str = ""
    asks: str = ""
    # A right variant that earns the note about GPUs.
    breaks_on_gpu: bool = False

    def program(self) -> Program:
        return on_stand_ins(Work([self.code]), self.exercise)


@cache
def solution_cell(name: str) -> str:
    """Return the solution's answer cell, without nbgrader's markers."""
    work = read_percent_file(SOLUTIONS / f"{EXERCISES[name].lesson}.py")
    answer = work.answer(name, earlier_than(name))
    if answer is None:
        raise GraderError(f"The solutions of {EXERCISES[name].lesson} do not define {name}.")
    return "\n".join(line for line in work.cells[answer.cell].split("\n") if not line.endswith(" SOLUTION"))


@cache
def variants(name: str) -> list[Variant]:
    entries = _entries(name)
    return [_variant(name, kind == "right", dict(e)) for kind in ("right", "wrong") for e in entries.get(kind, [])]


def equivalent_mutants(name: str) -> set[str]:
    """Return the changes that no input can tell from the solution, as far as a reason is given."""
    return {change for entry in _entries(name).get("equivalent", []) if entry["because"] for change in entry["changes"]}


def _entries(name: str) -> dict[str, list[dict[str, Any]]]:
    lesson = EXERCISES[name].lesson
    path = SOLUTIONS / "variants" / f"{lesson}.toml"
    bank = tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    if unknown := set(bank) - {exercise.name for exercise in LESSONS[lesson]}:
        raise GraderError(f"{path.name}: {', '.join(sorted(unknown))} is no exercise of this lesson.")
    return dict(bank.get(name, {}))


def _variant(name: str, right: bool, entry: dict[str, Any]) -> Variant:
    code = edited(entry.pop("code", None) or solution_cell(name), entry.pop("edit", []), f"{name}: {entry['id']}")
    return Variant(name, right, code=code, **entry)


def edited(code: str, edits: list[str], variant: str) -> str:
    """Apply pairs of old and new text to `code`."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        if code.count(old) != 1:
            raise GraderError(f"In the variant {variant!r}, {old!r} occurs {code.count(old)} times, not once.")
        code = code.replace(old, new)
    return code
