"""Knowing a notebook by its content, whatever the file is called."""

import re
from collections.abc import Collection, Mapping

from grader.checking.extract.notebook_file import Cell, code_of


def lesson_of(cells: list[Cell], exercises: Mapping[str, Collection[str]]) -> str | None:
    """`exercises` holds the names of each lesson's."""
    code = "\n".join(code_of(cells))
    defined = set(re.findall(r"^(?:def|class) +(\w+)", code, re.MULTILINE))
    checked = set(re.findall(r"^check\((\w+)\)", code, re.MULTILINE))
    labels = {cell.label for cell in cells}
    titles = {match[1] for cell in cells if (match := re.match(r"# (\d\d) · ", cell.source))}

    def likeness(lesson: str) -> tuple[bool, bool, int, str]:
        names = set(exercises[lesson])
        marks = len(names & labels) + len(names & checked)
        # A later lesson may hold copies of earlier parts, but not the other way round.
        return bool(marks or names & defined), lesson[:2] in titles, marks, lesson

    best = max(exercises, key=likeness)
    return best if likeness(best)[0] else None
