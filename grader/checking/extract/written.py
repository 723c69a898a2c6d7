"""Finding a written answer in a saved notebook, wherever below its question the student has put it."""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

from grader.checking.extract.notebook_file import Cell
from grader.language import ANSWER_PLACEHOLDERS

_PLACEHOLDER = re.compile("|".join(ANSWER_PLACEHOLDERS.values()))
_MAX_WRITTEN, _LEAST_STRAY = 20_000, 30


def written_answer(
    cells: Sequence[Cell], label: str, question: Cell, given: Sequence[Cell], answer_labels: Collection[str]
) -> str:
    """Return all that the student put between the question and the lesson's next cell, given or to be filled in."""

    def belongs_to_lesson(cell: Cell) -> bool:
        if cell.label in answer_labels or re.search(r"^(def|class) ", cell.source, re.MULTILINE):
            return True
        return any(_same_cell(cell, other) or _is_piece(cell, other) for other in given)

    starts = [place for place, cell in enumerate(cells) if cell.label == label]
    starts += [place + 1 for place, cell in enumerate(cells) if _same_cell(cell, question)]
    starts += [place + 1 for place, cell in enumerate(cells) if _ends(cell, question)]
    places = set()
    for start in starts:
        for place in range(start, len(cells)):
            if cells[place].label != label and belongs_to_lesson(cells[place]):
                break
            places.add(place)
    texts = [cells[place].source for place in sorted(places)]
    # An answer may also have been typed into the question's own cell, below it.
    texts += [cell.source.removeprefix(question.source) for cell in cells if cell.source.startswith(question.source)]
    kept = dict.fromkeys(_PLACEHOLDER.sub("", text).strip() for text in texts)
    answer = "\n\n".join(filter(None, kept))
    return answer if len(answer) <= _MAX_WRITTEN else f"{answer[:_MAX_WRITTEN]}\n[cut: see the submitted file]"


def stray_text(cells: Sequence[Cell], lesson: Sequence[Cell], answers: Collection[str]) -> str:
    """Return the prose that is neither the lesson's nor part of one of these written answers."""
    prose, found = [cell for cell in lesson if cell.kind != "code"], []
    known = {line.strip() for text in (*(cell.source for cell in prose), *answers) for line in text.split("\n")}
    for cell in (cell for cell in cells if cell.kind != "code"):
        lines = [line for line in _PLACEHOLDER.sub("", cell.source[:_MAX_WRITTEN]).split("\n") if line.strip()]
        # Headings, Colab's badge and a line with the student's name answer nothing.
        own = [line for line in lines if line.strip() not in known and not re.match(r"\s*(#|<|\[!)", line)]
        if len("".join(own)) >= _LEAST_STRAY and not any(_same_cell(cell, other) for other in prose):
            found.append("\n".join(own))
    return "\n\n".join(found)[:_MAX_WRITTEN]


def _is_piece(cell: Cell, given: Cell) -> bool:
    """Say whether a cell was split off a given one."""
    text = cell.source.strip()
    return cell.kind == given.kind != "code" and bool(text) and f"\n{text}\n" in f"\n{given.source.strip()}\n"


def _ends(cell: Cell, question: Cell) -> bool:
    """Say whether a cell is the last piece of a question that was split."""
    return len(text := cell.source.strip()) >= 12 and question.source.strip().endswith(text)


def _same_cell(cell: Cell, given: Cell) -> bool:
    """Say whether a cell is a given one, though it may have lost its id or been edited a little."""
    if cell.label == given.label or cell.source.strip() == given.source.strip():
        return True
    if cell.kind != given.kind or not (
        cell.source[:12] == given.source[:12] or cell.source[-12:] == given.source[-12:]
    ):
        return False
    return SequenceMatcher(None, cell.source[:5000].split(), given.source.split()).ratio() > 0.7
