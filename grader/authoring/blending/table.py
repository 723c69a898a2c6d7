"""Running an exercise's blends, and keeping a sketch of what each gives."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from grader.authoring.bank import solution_cell
from grader.authoring.blending.recipes import Choice, Kitchen, choices, larger_recipes
from grader.catalogue import Catalogue
from grader.checking.judge.blends import Blends
from grader.checking.judge.reference import Reference
from grader.checking.observe.builder import Builder
from grader.checking.observe.conditions import standard_conditions
from grader.checking.observe.observation import CaseRun
from grader.checking.observe.one_case import recording, run_case
from grader.checking.observe.sketches import NO_FORM, is_rich, sketch
from grader.contract import Case
from grader.course.grading.cases import CPU

# Raise this when the way of making blends changes, so that stored ones are made again.
_METHOD = 3
# A recipe of several choices costs its cases' parameters, and a little for each case. An exercise may spend this.
_BUDGET, _PER_CASE = 100_000, 4
_FEWEST, _MOST = 500, 1500
Row = tuple[tuple[Choice, ...], np.ndarray, np.ndarray]


def make_blends(catalogue: Catalogue, name: str, written: Reference, stored: Blends | None) -> Blends:
    """Return `stored` if it was made from the same code and cases."""
    pairs = enumerate(zip(written.cases, written.expected, strict=True))
    used = {number: case for number, (case, expected) in pairs if expected.recorded and not expected.sample_shapes}
    found = choices(catalogue, name, list(used.values()))
    blends = _empty(catalogue, name, written, used, found)
    if stored and stored.digest == blends.digest and np.allclose(stored.right_numbers, blends.right_numbers, atol=1e-5):
        return stored
    rich = np.array([is_rich(written.expected[number].recorded[label]) for number, label in blends.slots], bool)
    with standard_conditions(CPU):
        rows = _Runner(catalogue, name, used, blends, rich).rows(found)
    mistakes = [choice for choice in found if choice.cause and any(choice in recipe for recipe, *_ in rows)]
    members = [[mistakes.index(choice) for choice in recipe if choice.cause] for recipe, *_ in rows]
    return replace(
        blends,
        causes=[list(choice.cause or ()) for choice in mistakes],
        members=np.array([[*it, -1, -1][:3] for it in members], np.int16).reshape(-1, 3),
        ranks=np.array([_rank(recipe) for recipe, *_ in rows], np.int16),
        forms=np.array([row[1] for row in rows], np.uint8).reshape(len(rows), len(blends.slots)),
        shifts=np.array([row[2] for row in rows], np.float16).reshape(len(rows), len(blends.slots), 2),
    )


def _rank(recipe: Sequence[Choice]) -> int:
    return sum(100 + choice.depth + 10 * choice.is_compound for choice in recipe if choice.cause)


def _empty(catalogue: Catalogue, name: str, written: Reference, used: dict[int, Case], found: list[Choice]) -> Blends:
    slots: list[Any] = [[number, label] for number in used for label in written.expected[number].recorded]
    right = [sketch(written.expected[number].recorded[label]) for number, label in slots]
    code = [solution_cell(catalogue.homes[part], part) for part in sorted({name, *catalogue.beneath(name)})]
    digest = hashlib.sha256(repr([_METHOD, code, found, slots, [form for form, _ in right]]).encode()).hexdigest()[:16]
    tolerances = np.array([used[number].tolerance for number, _ in slots])
    forms, numbers = np.array([it[0] for it in right], np.uint8), np.reshape([it[1] for it in right], (-1, 2))
    return Blends(digest, [], slots, tolerances, forms, numbers, *[np.zeros(0)] * 4)


class _Runner:
    def __init__(
        self, catalogue: Catalogue, name: str, cases: dict[int, Case], blends: Blends, rich: np.ndarray
    ) -> None:
        self._exercise = replace(catalogue.exercise(name), gradients=False, banned=())
        self._kitchen, self._cases, self._blends, self._rich = Kitchen(catalogue, name), cases, blends, rich
        # The lowest rank at which each row of results has been seen.
        self._seen: dict[bytes, int] = {}
        # The slots in which each recipe is wrong.
        self._wrong: dict[tuple[Choice, ...], np.ndarray] = {}

    def rows(self, found: list[Choice]) -> list[Row]:
        if not self._cases:
            return []
        singles = [self._row((choice,)) for choice in sorted(found, key=lambda it: it.depth) if choice.cause]
        rows = [row for row in singles if row]
        mistakes = [choice for choice in found if any(row[0] == (choice,) for row in rows)]
        cost = sum(_PER_CASE + len(case.weights) for case in self._cases.values())
        left = min(_MOST, max(_FEWEST, _BUDGET // cost))
        for recipe in larger_recipes(mistakes, [choice for choice in found if not choice.cause]):
            if left > 0 and self._kitchen.program(recipe):
                rows += filter(None, [self._row(recipe)])
                left -= 1
        return rows

    def _mends(self, right: np.ndarray, choice: Choice) -> bool:
        """In one poor result, such as a mask of one row, that can be chance."""
        mended = right & self._wrong[(choice,)]
        return bool((mended & self._rich).any() or mended.sum() > 1)

    def _row(self, recipe: tuple[Choice, ...]) -> Row | None:
        """Return a recipe's sketches, unless they are right, or those of a simpler one."""
        runs = {number: CaseRun("") for number in self._cases}
        if program := self._kitchen.program(recipe):
            with recording(CaseRun(""), lambda error: error):
                answer, ignored = Builder(CPU).build(program), {choice.ignores for choice in recipe}
                for number, case in self._cases.items():
                    runs[number] = run_case(answer, self._exercise, _without(case, ignored), torch.float64, CPU)
        forms, shifts = self._blends.sketches(runs)
        right = self._blends.are_right(forms, shifts)
        wrong = self._wrong.setdefault(recipe, ~right & (forms != NO_FORM))
        # Mistakes that undo each other are a roundabout way to make some other mistake, which they would misname.
        undone = all(it.cause for it in recipe) and any(self._mends(right, it) for it in recipe)
        if undone or not wrong.any():
            return None
        shifts = np.where(np.abs(shifts) < self._blends.tolerances[:, None] / 10, 0, shifts).astype(np.float16)
        rank = _rank(recipe)
        return (
            (recipe, forms, shifts) if self._seen.setdefault(forms.tobytes() + shifts.tobytes(), rank) >= rank else None
        )


def _without(case: Case, names: set[str]) -> Case:
    args, init = ({key: value for key, value in it.items() if key not in names} for it in (case.args, case.init or {}))
    return replace(case, args=args, init=None if case.init is None else init)
