"""All the twists of an exercise."""

from grader.authoring.twists.bench import Bench
from grader.authoring.twists.edges import one_twists, zero_twists
from grader.authoring.twists.sizes import Links
from grader.authoring.twists.state import state_twists
from grader.catalogue import Catalogue
from grader.checking.extract.stand_ins import stand_in
from grader.checking.judge.reference import Reference
from grader.checking.observe.builder import Builder
from grader.checking.observe.conditions import standard_conditions
from grader.checking.observe.one_case import capturing
from grader.contract import Draw
from grader.course.grading.cases import CPU

_DRAWS = 8


def add_twists(catalogue: Catalogue, name: str, reference: Reference) -> None:
    exercise, program = catalogue.exercise(name), stand_in(catalogue, name)
    assert program
    with standard_conditions(CPU), capturing():
        bench = Bench(Builder(CPU).build(program), exercise, reference.written())
        draws = [Draw(f"links/{name}/{number}", hidden=number % 2 == 1) for number in range(_DRAWS)]
        links = Links([*reference.cases, *(case for draw in draws for case in exercise.draw_cases(draw))])
        made = [*state_twists(bench, links), *zero_twists(bench), *one_twists(bench, links)]
    for case, expected in filter(None, made):
        reference.cases.append(case)
        reference.expected.append(expected)
        for mistake in reference.mistakes:
            mistake.results.append(None)
