"""Grading every mutant of a solution, and accounting for those that pass."""

from collections import Counter
from dataclasses import dataclass, field

from grader.authoring.bank import equivalent_mutants, in_its_lesson, solution_cell
from grader.authoring.mutants import mutants
from grader.catalogue import Catalogue
from grader.checking.extract.stand_ins import on_stand_ins
from grader.checking.judge.decide import judge
from grader.checking.judge.reference import public_reference
from grader.checking.observe.in_process import observe_here


@dataclass
class Tally:
    # By `Result.diagnosis`; those that pass are "noted" (as a GPU fault), "equivalent" or "survived".
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    # What each failing mutant was told, for reading through.
    told: list[str] = field(default_factory=list)


def grade_mutants(catalogue: Catalogue, name: str) -> Tally:
    """Grade on the public cases alone, which every grading includes."""
    lesson, exercise = catalogue.homes[name], catalogue.exercise(name)
    tally, reference = Tally(), public_reference(catalogue, name)
    excused, survivors = equivalent_mutants(lesson, name), set()
    for mutant in mutants(solution_cell(lesson, name)):
        work = in_its_lesson(lesson, mutant.code)
        if not work.attempts(name):
            continue
        result = judge(
            exercise, observe_here(on_stand_ins(catalogue, work, name), exercise, reference.cases), reference
        )
        outcome = result.diagnosis
        if outcome != "passed":
            tally.told.append(f"{result.mistake or f'({outcome})':<28} {mutant.change}")
        else:
            outcome = "equivalent" if mutant.change in excused else "survived"
            survivors.add(mutant.change)
        tally.counts[outcome] += 1
    tally.problems += [f"survives: {change}" for change in sorted(survivors - excused)]
    tally.problems += [f"is listed as equivalent, but is no survivor: {c}" for c in sorted(excused - survivors)]
    return tally
