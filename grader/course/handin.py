"""One student's notebook for one lesson: its code, its written answers, and how it departs from the lesson."""

import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from grader.checking.extract import Answer, Work
from grader.checking.notebook_file import Cell, code_of
from grader.course.assignment import CHECK_PREFIX, Assignment
from grader.course.edition import Edition
from grader.course.notes import doubt
from grader.language import ANSWER_PLACEHOLDERS

_PLACEHOLDER = re.compile("|".join(ANSWER_PLACEHOLDERS.values()))
_MAX_WRITTEN = 20_000


@dataclass
class HandIn:
    assignment: Assignment
    cells: list[Cell]

    @cached_property
    def edition(self) -> Edition:
        return self.assignment.edition_of(self.cells)

    @cached_property
    def work(self) -> Work:
        """The student's code, after any given cells that are gone, since an answer may rely on their imports."""
        # An answer cell may have been turned into text by a stray key press.
        own = [c.source for c in self.cells if c.kind == "code" or c.label in self.assignment.exercises]
        return Work([*(source for source in code_of(self._missing) if not source.startswith("check(")), *own])

    @cached_property
    def _missing(self) -> list[Cell]:
        present = {cell.source.strip() for cell in self.cells}
        return [cell for cell in self.edition.given if cell.source.strip() not in present]

    @cached_property
    def written(self) -> dict[str, str]:
        """The text of each written answer; empty if there is none."""
        return {label: self._written_answer(label) for label in self.assignment.written}

    def attempted(self) -> int:
        coded = sum(bool(self.work.attempts(n) or self.work.syntax_error(n)) for n in self.assignment.exercises)
        return coded + sum(map(bool, self.written.values()))

    def _written_answer(self, label: str) -> str:
        """Return all that the student put between the question and the lesson's next cell."""
        # A question that was added after this edition is answered only in a cell copied from a later one.
        question = (self.edition if label in self.edition.roles else self.assignment.current()).question(label)
        starts = [place for place, cell in enumerate(self.cells) if cell.label == label]
        starts += [place + 1 for place, cell in enumerate(self.cells) if _same_cell(cell, question)]
        places = set()
        for start in starts:
            for place in range(start, len(self.cells)):
                cell = self.cells[place]
                if cell.label != label and self._belongs_to_lesson(cell):
                    break
                places.add(place)
        texts = [self.cells[place].source for place in sorted(places)]
        # An answer may also have been typed into the question's own cell, below it.
        texts += [c.source.removeprefix(question.source) for c in self.cells if c.source.startswith(question.source)]
        kept = dict.fromkeys(_PLACEHOLDER.sub("", text).strip() for text in texts)
        answer = "\n\n".join(filter(None, kept))
        return answer if len(answer) <= _MAX_WRITTEN else f"{answer[:_MAX_WRITTEN]}\n[cut: see the submitted file]"

    def _belongs_to_lesson(self, cell: Cell) -> bool:
        if cell.label in self.edition.roles or re.search(r"^(def|class) ", cell.source, re.MULTILINE):
            return True
        return any(_same_cell(cell, given) for given in self.edition.given)

    def code_behind(self, name: str, answer: Answer | None) -> tuple[str, str]:
        """Return the helpers that an answer took from other cells, and the cell that counted."""
        cells = self.work.cells
        if answer is None:
            broken = self.work.syntax_error(name)
            return "", cells[broken[0]] if broken else ""
        own = cells[answer.cell]
        added = {cells[number] for number in answer.cells if cells[number].strip() not in self.edition.sources}
        helpers = [text for _line, text in answer.statements if text not in own] if added - {own} else []
        return "\n\n".join(helpers), own

    def images(self) -> dict[str, list[str]]:
        """Return the saved plots and pasted pictures, each under the id of the lesson's cell at or above it."""
        by_source = {cell.source.strip(): cell.label for cell in self.edition.cells}
        labels = {cell.label for cell in self.edition.cells}
        found: dict[str, list[str]] = defaultdict(list)
        above = self.edition.cells[0].label
        for cell in self.cells:
            own = cell.label if cell.label in labels else by_source.get(cell.source.strip())
            above = own or above
            # A diagram is the lesson's picture, not the student's.
            found[above] += () if own in self.edition.diagrams else cell.images
        return found

    def repairs(self) -> list[str]:
        """Say what was put right in order to grade this notebook."""
        found = []
        labels = {cell.label for cell in self.cells}
        if not labels & set(self.edition.roles):
            found.append("cell metadata is gone: answers were found by their content")
        checks = [
            cell.label.removeprefix(CHECK_PREFIX) for cell in self._missing if cell.label.startswith(CHECK_PREFIX)
        ]
        if checks:
            found.append(f"check cells deleted or edited, and restored: {', '.join(checks)}")
        if others := len(self._missing) - len(checks):
            found.append(f"given cells deleted or edited, and restored: {others}")
        order = [cell.label for cell in self.cells if cell.label in self.edition.roles]
        if list(dict.fromkeys(order)) != [label for label in self.edition.roles if label in order]:
            found.append("cells were moved, and put back in order")
        if repeated := [label for label in dict.fromkeys(order) if order.count(label) > 1]:
            found.append(f"duplicated cells: {', '.join(repeated)}")
        known = {label.removeprefix(CHECK_PREFIX) for label in self.edition.roles}
        if added := [name for name in self.assignment.points if name not in known]:
            found.append(doubt(f"it is from an earlier handout, without {', '.join(added)}"))
        for name in self.assignment.exercises:
            if (count := len(self.work.attempts(name))) > 1:
                found.append(f"{name} is defined {count} times: the last attempt counts")
            own = [cell.source for cell in self.cells if cell.label == name]
            if count and own and not Work(own).attempts(name):
                found.append(f"{name} was found outside its answer cell")
        return found


def _same_cell(cell: Cell, given: Cell) -> bool:
    """Say whether a cell is a given one, though it may have lost its id or been edited a little."""
    if cell.label == given.label or cell.source.strip() == given.source.strip():
        return True
    if cell.kind != given.kind or not (
        cell.source[:12] == given.source[:12] or cell.source[-12:] == given.source[-12:]
    ):
        return False
    return SequenceMatcher(None, cell.source[:5000].split(), given.source.split()).ratio() > 0.7
