"""One student's notebook for one lesson: its code, its written answers, and how it departs from the lesson."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten

from grader.checking.extract.notebook_file import Cell
from grader.checking.extract.restoring import restored
from grader.checking.extract.work import Answer, Work
from grader.checking.extract.written import stray_text, written_answer
from grader.course.store.arrival import Concern
from grader.course.store.assignment import CHECK_PREFIX, Assignment
from grader.course.store.closing import BUTTON_ID, LAST_ID
from grader.course.store.edition import Edition


@dataclass
class HandIn:
    assignment: Assignment
    cells: list[Cell]

    @cached_property
    def edition(self) -> Edition:
        return self.assignment.edition_of(self.cells)

    @cached_property
    def work(self) -> Work:
        return restored(self.cells, self.edition.cells, self.assignment.exercises, self._stubs)

    @property
    def _stubs(self) -> set[str]:
        lesson = self.assignment.lesson
        return {listing.stub for listing in lesson.outline.exercises.values()} if lesson else set()

    @cached_property
    def _missing(self) -> list[Cell]:
        present = {cell.source.strip() for cell in self.cells}
        # The closing cells differ from handout to handout.
        given = (cell for cell in self.edition.given if cell.label not in (BUTTON_ID, LAST_ID))
        return [cell for cell in given if cell.source.strip() not in present]

    @cached_property
    def written(self) -> dict[str, str]:
        """The text of each written answer; empty if there is none."""
        return {label: self._written_answer(label) for label in self.assignment.written}

    def attempted(self) -> int:
        coded = sum(bool(self.work.attempts(n) or self.work.syntax_error(n)) for n in self.assignment.exercises)
        return coded + sum(map(bool, self.written.values()))

    def _written_answer(self, label: str) -> str:
        # A question that was added after this edition is answered only in a cell copied from a later one.
        question = (self.edition if label in self.edition.roles else self.assignment.current()).question(label)
        return written_answer(self.cells, label, question, self.edition.given, self.edition.roles)

    def code_behind(self, name: str, answer: Answer | None) -> tuple[str, str]:
        """Return the helpers that an answer took from other cells, and the cell that counted."""
        cells = self.work.cells
        if answer is None:
            broken = self.work.syntax_error(name)
            return "", cells[broken[0]] if broken else ""
        own = cells[answer.cell]
        outside = [step for step in answer.core if step.cell != answer.cell]
        added = any(cells[number].strip() not in self.edition.sources for number in {step.cell for step in outside})
        helpers = [step.text for step in outside] if added else []
        return "\n\n".join(helpers), own

    def pictures_with(self, label: str) -> list[str]:
        """Return the pictures of a written answer, which stand under its question if its cell has lost its id."""
        question = self.edition.question(label).label if label in self.edition.roles else ""
        return [*self.images.get(question, ()), *self.images.get(label, ())]

    @cached_property
    def images(self) -> dict[str, list[str]]:
        """The saved plots and pasted pictures, each under the id of the lesson's cell at or above it."""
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

    @cached_property
    def stray_text(self) -> str:
        """What the student wrote outside every answer's place, if a written answer is missing."""
        if all(self.written.values()):
            return ""
        return stray_text(self.cells, self.edition.cells, self.written.values())

    def concerns(self) -> list[Concern]:
        known = {label.removeprefix(CHECK_PREFIX) for label in self.edition.roles}
        counted = [name for name, points in self.assignment.points.items() if points]
        found = []
        if added := [name for name in counted if name not in known]:
            found.append(Concern("handout", f"it is from an earlier handout, without {', '.join(added)}"))
        for name, text in self.written.items():
            if not text and name in known and name in counted and self.stray_text:
                start = shorten(self.stray_text[:200], 80, placeholder="...")
                says = f"no answer to {name} was found below its question, but there is text elsewhere: {start!r}"
                found.append(Concern("written", says, name))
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
        for name in self.assignment.exercises:
            if (count := len(self.work.attempts(name))) > 1:
                found.append(f"{name} is defined {count} times: it counts if it is right at a check, or at the end")
            own = [cell.source for cell in self.cells if cell.label == name]
            if count and own and not Work(own, stubs=self._stubs).attempts(name):
                found.append(f"{name} was found outside its answer cell")
        return found
