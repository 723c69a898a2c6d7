"""Grading the bank: right variants pass, wrong ones fail and are named, and no tolerance is near either."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from grader.authoring.bank import Variant, variants
from grader.authoring.places import LessonError
from grader.catalogue import Catalogue
from grader.checking.extract.program import Program
from grader.checking.judge.decide import judge
from grader.checking.judge.reference import Reference, public_reference
from grader.checking.judge.result import Result
from grader.checking.observe.observation import Observation
from grader.checking.observe.run_answer import observe
from grader.contract import Exercise
from grader.course.grading.cases import CPU, make_reference

MIN_RIGHT_VARIANTS = 3
MARGIN = 10
SECRETS = ("first secret", "second secret", "third secret")


@dataclass
class Proof:
    problems: list[LessonError] = field(default_factory=list)
    # Each variant with its result on the public cases.
    results: list[tuple[Variant, Result]] = field(default_factory=list)


def prove(catalogue: Catalogue, name: str, secrets: Sequence[str] = SECRETS, complete: bool = True) -> Proof:
    """With `complete`, the bank must also be as large as that of a built-in lesson."""
    lesson, exercise = catalogue.homes[name], catalogue.exercise(name)
    proof, bank = Proof(), variants(lesson, name)
    if complete and (sum(v.right for v in bank) < MIN_RIGHT_VARIANTS or all(v.right for v in bank)):
        problem = f"{name} needs {MIN_RIGHT_VARIANTS} right variants, and wrong ones."
        proof.problems.append(LessonError(lesson.variants, 1, problem))
    public, hidden = public_reference(catalogue, name), [make_reference(catalogue, name, s) for s in secrets]
    for variant in bank:
        program = variant.program(catalogue)
        seen = observe(program, exercise, public.cases, CPU)
        proof.results.append((variant, result := judge(exercise, seen, public)))
        problem = _verdict_problem(exercise, variant, seen, public) or _message_problem(variant, result)
        problem = problem and f"on the public cases {problem}\n{result}"
        for reference in hidden if variant.right or _fails_as_hidden_cases_run(exercise, seen, public) else ():
            problem = problem or _hidden_problem(exercise, variant, program, reference)
        if problem:
            proof.problems.append(LessonError(lesson.variants, variant.line, f"{variant.id!r} {problem}"))
    return proof


def _fails_as_hidden_cases_run(exercise: Exercise, seen: Observation, public: Reference) -> bool:
    """Those have no twists and one precision, so they cannot be asked to catch what only the others show."""
    written = public.written()
    return not judge(exercise, Observation([runs[-1:] for runs in seen.runs[: len(written.cases)]]), written).passed


def _hidden_problem(exercise: Exercise, variant: Variant, program: Program, reference: Reference) -> str:
    if not variant.right:
        # One case that it clearly fails settles it, and that is mostly the first.
        for alone in (Reference([case], [it]) for case, it in zip(reference.cases, reference.expected, strict=True)):
            if not _verdict_problem(exercise, variant, observe(program, exercise, alone.cases, CPU, False), alone):
                return ""
    seen = observe(program, exercise, reference.cases, CPU, probing=False)
    problem = _verdict_problem(exercise, variant, seen, reference)
    return problem and f"on the hidden cases {problem}\n{judge(exercise, seen, reference)}"


def _verdict_problem(exercise: Exercise, variant: Variant, seen: Observation, reference: Reference) -> str:
    """A right variant must pass at a tenth of the tolerance, and a wrong one must fail at ten times it."""
    factor = math.pow(MARGIN, -1 if variant.right else 1)
    cases = [replace(case, tolerance=case.tolerance * factor) for case in reference.cases]
    if judge(exercise, seen, Reference(cases, reference.expected)).passed == variant.right:
        return ""
    if judge(exercise, seen, reference).passed == variant.right:
        return f"is within a factor of {MARGIN} of the tolerance"
    return "fails" if variant.right else "passes"


def _message_problem(variant: Variant, result: Result) -> str:
    if variant.right:
        return "" if bool(result.notes) == variant.breaks_on_gpu else "has the wrong note about GPUs"
    return "" if result.mistake == variant.id else f"is named {result.mistake!r}"
