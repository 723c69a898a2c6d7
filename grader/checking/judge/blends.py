"""Recognising several known mistakes at once, and a part's inside the whole, from sketches of their results.

A blend is the solution with up to three mistakes in it, or with one and a right variation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grader.checking.observe.observation import CaseRun
from grader.checking.observe.sketches import NO_FORM, is_rich, sketch

_CLEARLY = 5
# A rich result is proof enough. Of poor ones, such as masks or single choices, three have to agree.
_RICH = _ENOUGH = 3
_SHARE = 0.25
_MOST_ALTERNATIVES = 3


class Cause(NamedTuple):
    id: str
    says: str
    asks: str = ""
    # The earlier exercise whose mistake this is, or the argument that `says` speaks of.
    part: str = ""
    about: str = ""


@dataclass
class Blends:
    # Of all that they were made from, since making them takes minutes.
    digest: str
    # The most basic first.
    causes: list[Any]
    # A slot is one result of one case: the case's number and the result's label.
    slots: list[Any]
    tolerances: np.ndarray
    # The solution's sketch in each slot.
    right_forms: np.ndarray
    right_numbers: np.ndarray
    # For each blend: its causes (then -1), its rank (the lower, the simpler), and its sketches less the solution's.
    members: np.ndarray
    ranks: np.ndarray
    forms: np.ndarray
    shifts: np.ndarray

    def sketches(self, runs: list[CaseRun] | dict[int, CaseRun]) -> tuple[np.ndarray, np.ndarray]:
        found = [
            sketch(runs[case].recorded[label]) if label in runs[case].recorded else None for case, label in self.slots
        ]
        forms = np.array([NO_FORM if it is None else it[0] for it in found], np.uint8)
        numbers = [right if it is None else it[1] for it, right in zip(found, self.right_numbers, strict=True)]
        return forms, np.reshape(numbers, (-1, 2)) - self.right_numbers

    def agree(self, forms: np.ndarray, shifts: np.ndarray, other_forms: np.ndarray, others: np.ndarray) -> np.ndarray:
        # The shifts are stored with three digits.
        allowed = self.tolerances[:, None] + 1e-3 * np.abs(others)
        return (forms == other_forms) & (np.abs(shifts - others) <= allowed).all(-1)

    def are_right(self, forms: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return self.agree(forms, shifts, self.right_forms, np.zeros_like(self.right_numbers))


class Match(NamedTuple):
    causes: list[Cause]
    # The cases that show them, those with a further fault, and those in which these mistakes alone would stop.
    telling: list[int]
    unexplained: list[int]
    stopping: list[int]
    # Whether the causes are alternatives, each of which gives just these results.
    tied: bool = False


def match_blends(blends: Blends, runs: list[CaseRun]) -> Match | None:
    """Return the fewest mistakes that give an answer's results, or failing that, a good share of them."""
    forms, shifts = blends.sketches(runs)
    stored = blends.shifts.astype(np.float64)
    wrong = (forms != NO_FORM) & ~blends.are_right(forms, shifts)
    both = (forms != NO_FORM) & (blends.forms != NO_FORM)
    agrees = both & blends.agree(forms, shifts, blends.forms, stored)
    # A slot tells only if the blend is clearly wrong in it, and wrong in just this way.
    tells = agrees & wrong & ~blends.are_right(blends.forms, stored / _CLEARLY)
    differs = both & ~agrees
    rich = np.array([is_rich(runs[case].recorded.get(label)) for case, label in blends.slots], bool)
    cases = np.array([case for case, _ in blends.slots])
    evidence = (tells * np.where(rich, _RICH, 1)).sum(1)
    whole = ~differs.any(1) & (evidence >= _ENOUGH) & (2 * (agrees & wrong).sum(1) >= wrong.sum())
    # A further mistake can spoil a result, and cannot mend one.
    partly = ~(differs & ~wrong).any(1) & ((tells & rich).sum(1) >= max(2, _SHARE * wrong.sum()))
    if not (fitting := np.flatnonzero(whole if whole.any() else partly)).size:
        return None
    score = (agrees & wrong).sum(1)[fitting]
    if not whole.any():
        fitting = fitting[score == score.max()]
    best = fitting[blends.ranks[fitting] == blends.ranks[fitting].min()]
    # Where explanations fit equally well, only what they have in common is known.
    common = set.intersection(*({blends.causes[n][0] for n in blends.members[row] if n >= 0} for row in best))
    row = best[0]
    causes = [Cause(*blends.causes[n]) for n in sorted(blends.members[row]) if n >= 0 and blends.causes[n][0] in common]
    telling, unexplained, stopping = (
        sorted(set(cases[it].tolist())) for it in (tells[row], differs[row], blends.forms[row] == NO_FORM)
    )
    if causes:
        return Match(causes, telling, unexplained, stopping)
    either = {blends.causes[n][0]: Cause(*blends.causes[n]) for n in blends.members[best].flatten() if n >= 0}
    is_a_choice = whole.any() and (blends.members[best, 1] < 0).all() and len(either) <= _MOST_ALTERNATIVES
    return Match(list(either.values()), telling, unexplained, stopping, tied=True) if is_a_choice else None
