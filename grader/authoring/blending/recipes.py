"""Which blends to make of an exercise, the simplest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, product

from grader.authoring.bank import Variant, in_its_lesson, solution_cell, variants
from grader.authoring.blending.merging import Change, changes, merged
from grader.catalogue import Catalogue
from grader.checking.extract.program import Program
from grader.checking.extract.stand_ins import on_stand_ins, stand_in
from grader.checking.judge.blends import Cause
from grader.contract import Case
from grader.language import N_

_IGNORED = (
    N_("Your output is what you get when `{name}` is not used."),
    N_("Where does the `{name}` that is passed end up?"),
)


@dataclass(frozen=True)
class Choice:
    """One way to depart from the solution."""

    # The exercise whose code it changes, and how far beneath the whole that lies.
    exercise: str
    depth: int
    changes: tuple[Change, ...]
    # A right variation has none.
    cause: Cause | None
    # An argument that it leaves out of the cases.
    ignores: str = ""
    # Whether it holds all the changes of another mistake, and more.
    is_compound: bool = False


def choices(catalogue: Catalogue, name: str, cases: Sequence[Case]) -> list[Choice]:
    """Return the mistakes and the small right variations of an exercise and its parts, the most basic first."""
    found = []
    for part, depth in sorted(_depths(catalogue, name).items(), key=lambda item: -item[1]):
        lesson = catalogue.homes[part]
        bank = [it for it in variants(lesson, part) if it.says or (it.right and it.is_edit)]
        own = [_choice(it, solution_cell(lesson, part), depth) for it in bank]
        own = [replace(it, is_compound=any(_holds(it, other) for other in own)) for it in own]
        found += sorted((it for it in own if it.changes), key=lambda it: it.changes[0].start)
    given = [set(case.args) | set(case.init or ()) for case in cases]
    for option in sorted(set.union(*given) - set.intersection(*given) - {"device"}) if given else ():
        cause = Cause(f"{option.replace('_', '-')}-ignored", *_IGNORED, about=option)
        # What an author has written about the same results is preferred.
        found.append(Choice(name, 1, (), cause, option))
    return found


def _choice(variant: Variant, solution: str, depth: int) -> Choice:
    cause = None if variant.right else Cause(variant.id, variant.says, variant.asks, variant.exercise if depth else "")
    return Choice(variant.exercise, depth, changes(solution, variant.code), cause)


def _holds(whole: Choice, part: Choice) -> bool:
    return bool(
        whole.cause and part.cause and whole.cause.id != part.cause.id and set(part.changes) < set(whole.changes)
    )


def _depths(catalogue: Catalogue, name: str) -> dict[str, int]:
    depths, waiting = {name: 0}, [name]
    for user in waiting:
        for part in (part for part in catalogue.listing(user).uses if part not in depths):
            depths[part] = depths[user] + 1
            waiting.append(part)
    return depths


def larger_recipes(mistakes: Sequence[Choice], variations: Sequence[Choice]) -> Iterator[tuple[Choice, ...]]:
    """Yield the recipes of more than one choice, those that students are likelier to make first."""
    own = [it for it in mistakes if not it.depth or it.ignores]
    near = [it for it in mistakes if it.depth == 1 and not it.ignores]
    varied = [(a, b) for a, b in product(mistakes, variations) if a.exercise == b.exercise]
    yield from (recipe for recipe in varied if not recipe[0].depth)
    yield from _spread(list(combinations(own, 2)), own)
    yield from sorted((recipe for recipe in varied if recipe[0].depth), key=lambda recipe: recipe[0].depth)
    yield from _spread([*product(near, own), *combinations(near, 2)], mistakes)
    yield from _spread(list(combinations(own, 3)), own)
    yield from ((*pair, b) for pair, b in product(combinations(own, 2), variations) if not b.depth)


def _spread(recipes: Sequence[tuple[Choice, ...]], among: Sequence[Choice]) -> list[tuple[Choice, ...]]:
    """Order recipes so that any first share of them has each mistake in its first form."""
    ids = [it.cause.id for it in among if it.cause]
    repeats = {choice: ids[:place].count(ids[place]) for place, choice in enumerate(among)}
    distinct = [it for it in recipes if len({choice.cause.id for choice in it if choice.cause}) == len(it)]
    return sorted(distinct, key=lambda recipe: sum(repeats[choice] for choice in recipe))


class Kitchen:
    def __init__(self, catalogue: Catalogue, name: str) -> None:
        self._catalogue, self._name = catalogue, name
        self._changed = cache(self._change)

    def program(self, recipe: Sequence[Choice]) -> Program | None:
        """Return the solution with these choices, if they go together."""
        changed = {}
        for part in {choice.exercise for choice in recipe if choice.changes}:
            if not (program := self._changed(part, tuple(it.changes for it in recipe if it.exercise == part))):
                return None
            changed[part] = program
        whole = stand_in(self._catalogue, self._name)
        return whole and _with_parts(whole, changed)

    def _change(self, name: str, all_changes: tuple[tuple[Change, ...], ...]) -> Program | None:
        lesson = self._catalogue.homes[name]
        code = merged(solution_cell(lesson, name), all_changes)
        work = in_its_lesson(lesson, code or "")
        return on_stand_ins(self._catalogue, work, name) if work.attempts(name) else None


def _with_parts(program: Program, changed: dict[str, Program]) -> Program:
    program = changed.get(program.name, program)
    return replace(program, parts=tuple(_with_parts(part, changed) for part in program.parts))
