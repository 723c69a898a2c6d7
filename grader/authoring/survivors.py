"""Grading every mutant of a solution, and accounting for those that pass."""

from collections import Counter
from dataclasses import dataclass, field

from grader.authoring.bank import equivalent_mutants, solution_cell
from grader.authoring.mutants import mutants
from grader.checking.extract import Work
from grader.checking.in_process import observe_here
from grader.checking.judge import judge
from grader.checking.reference import public_reference
from grader.checking.stand_ins import on_stand_ins
from grader.contract import Exercise


@dataclass
class Tally:
    # By `Result.diagnosis`; those that pass are "noted" (as a GPU fault), "equivalent" or "survived".
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    # What each failing mutant was told, for reading through.
    told: list[str] = field(default_factory=list)


def grade_mutants(exercise: Exercise) -> Tally:
    """Grade on the public cases alone, which every grading includes."""
    tally, reference = Tally(), public_reference(exercise.name)
    excused, survivors = equivalent_mutants(exercise.name), set()
    for mutant in mutants(solution_cell(exercise.name)):
        work = Work([mutant.code])
        if not work.attempts(exercise.name):
            continue
        result = judge(exercise, observe_here(on_stand_ins(work, exercise.name), exercise, reference.cases), reference)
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
