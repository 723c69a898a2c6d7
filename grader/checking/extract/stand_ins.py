"""Stand-ins: the solution's own parts, for an answer to build on where the student's are missing or wrong."""

import re
from functools import lru_cache
from pathlib import Path

from grader.catalogue import Catalogue, Lesson
from grader.checking.extract.program import Program
from grader.checking.extract.work import Work
from grader.errors import GraderError


def read_percent_file(path: Path) -> Work:
    # Not through jupytext, whose import would add seconds to every notebook. Text cells are only comments here.
    cells = re.split(r"^# %%.*$", path.read_text(encoding="utf-8-sig"), flags=re.MULTILINE)
    return Work([cell.strip() for cell in cells])


@lru_cache(maxsize=256)
def solved_work(lesson: Lesson) -> Work | None:
    return read_percent_file(lesson.source) if lesson.source.is_file() else None


@lru_cache(maxsize=1024)
def stand_in(catalogue: Catalogue, name: str) -> Program | None:
    """Return the solution of an exercise, or None where it, or a part that it calls, is not at hand."""
    work = solved_work(catalogue.homes[name])
    if work is None or not work.attempts(name) or not all(stand_in(catalogue, u) for u in catalogue.listing(name).uses):
        return None
    return on_stand_ins(catalogue, work, name, is_stand_in=True)


def on_stand_ins(catalogue: Catalogue, work: Work, name: str, is_stand_in: bool = False) -> Program:
    """Return the answer that `work` gives to `name`, with stand-ins for all that it builds on."""
    answer = work.answer(name, catalogue.earlier_than(name))
    if answer is None:
        raise GraderError(f"This code does not define {name}.")
    parts = [stand_in(catalogue, used) for used in sorted(answer.uses | answer.may_use)]
    return Program(name, answer.steps, tuple(part for part in parts if part), is_stand_in, repeatable=answer.repeatable)
