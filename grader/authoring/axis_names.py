"""The lesson's own names for the axes of an exercise's arguments, as in "x (B, T, D)"."""

import re
from collections.abc import Iterable

from grader.catalogue import Lesson
from grader.checking.extract.stand_ins import solved_work

_SHAPE = r"\(((?:\.\.\.|[A-Za-z_]\w{0,11}|1)(?:, ?(?:[A-Za-z_]\w{0,11}|1))*),?\)"


def axis_names(lesson: Lesson, exercise: str, arguments: Iterable[str]) -> dict[str, list[str]]:
    """Look in the docstrings, then in the task, and then further and further up."""
    work = solved_work(lesson)
    if work is None or (answer := work.answer(exercise, frozenset())) is None:
        return {}
    docstrings = re.findall(r'"""(.*?)"""', work.cells[answer.cell], re.DOTALL)
    text = re.sub(r"[`$]|\n#", "", " ".join([*docstrings, *reversed(work.cells[: answer.cell])]))
    found = {}
    for name in arguments:
        between = r"(?: (?:has |of |have )?(?:the )?shape| is|:| \||, \w+| and \w+)* "
        if shape := re.search(rf"\b{re.escape(name)}{between}{_SHAPE}", text):
            found[name] = re.split(", ?", shape[1])
    return found
