"""Putting right what stray key presses did to a saved notebook, in one way for every place that grades one."""

from collections.abc import Collection, Iterable

from grader.checking.extract.notebook_file import Cell, code_of
from grader.checking.extract.work import Work


def restored(cells: list[Cell], lesson: Iterable[Cell], exercises: Collection[str], stubs: Collection[str]) -> Work:
    """Return the code of `cells`, after those of the `lesson`'s given cells that are gone, such as its imports."""
    present = {cell.source.strip() for cell in cells}
    given = code_of([cell for cell in lesson if cell.label not in exercises and cell.source.strip() not in present])
    given = [source for source in given if not source.startswith(("check(", "if ready(", "from grader import submit"))]
    work = Work([*given, *code_of(cells)], stubs=stubs)
    # An answer cell may have been turned into text. It counts unless there is an answer in a code cell.
    as_text = {cell.label for cell in cells if cell.kind != "code" and cell.label in exercises}
    if lost := {name for name in as_text if not work.attempts(name)}:
        return Work(
            [*given, *(cell.source for cell in cells if cell.kind == "code" or cell.label in lost)], stubs=stubs
        )
    return work
