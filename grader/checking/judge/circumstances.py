"""What the cases in which an answer is wrong have in common, and those in which it is right lack."""

from collections.abc import Collection, Iterator, Sequence

from torch import Tensor

from grader.contract import Case
from grader.language import N_, _

_LARGE = 50
_MOST_NAMED = 3
# For each trait: the sentence if the wrong cases have it, and if the right ones do.
_SENTENCES = {
    "given": (
        N_("In these cases it is wrong only when `{name}` is given."),
        N_("In these cases it is wrong only when `{name}` is left out."),
    ),
    "large": (N_("In these cases it is wrong only when `{name}` has very large values."), ""),
    "batch": (N_("In these cases it is right only when the first axis of `{name}` has length 1."), ""),
    "axes": ("", N_("In these cases it is right only when `{name}` has {count} axes.")),
    "odd": (N_("In these cases it is wrong only when `{name}` is odd."), ""),
    "square": ("", N_("In these cases it is right only when all the axes of `{name}` are equally long.")),
    "one": ("", N_("In these cases it is right only when `{name}` is 1.")),
}
Trait = tuple[str, str, int]


def traits(case: Case) -> Iterator[Trait]:
    for name, value in (case.args | (case.init or {})).items():
        if value is not None:
            yield "given", name, 0
        if isinstance(value, Tensor) and value.numel():
            sizes = value.double().abs()
            has = {"large": sizes[sizes.isfinite()].gt(_LARGE).any(), "batch": value.dim() > 1 and len(value) > 1}
            has["square"] = value.dim() > 1 and len(set(value.shape)) == 1
            yield from ((kind, name, 0) for kind, holds in has.items() if holds)
            yield "axes", name, value.dim()
        elif type(value) is int:
            yield from [("odd", name, 0)] * (value % 2) + [("one", name, 0)] * (value == 1)


def separating(cases: Sequence[Case], wrong: Collection[int]) -> list[tuple[Trait, bool]]:
    """Return the traits that just the wrong cases have, each with True, and those that just the right ones have."""
    have = {number: list(traits(case)) for number, case in enumerate(cases) if not case.raises}
    wrong = set(wrong) & set(have)
    found = []
    for trait in dict.fromkeys(trait for own in have.values() for trait in own) if set() < wrong < set(have) else ():
        having = {number for number, own in have.items() if trait in own}
        if having in (wrong, set(have) - wrong) and _SENTENCES[trait[0]][having != wrong]:
            found.append((trait, having == wrong))
    return sorted(found, key=lambda item: list(_SENTENCES).index(item[0][0]))


def where_it_is_right(cases: Sequence[Case], wrong: Collection[int]) -> list[str]:
    for (kind, name, count), in_wrong in separating(cases, wrong)[:1]:
        return [_(_SENTENCES[kind][not in_wrong]).format(name=name, count=count)]
    right = [f'"{_(case.name)}"' for number, case in enumerate(cases) if number not in wrong and not case.raises]
    if len(right) > len(wrong) and len(wrong) == 1:
        return [_("It is right in all the other cases. What is special about this one?")]
    return [_("It is right in these cases: {names}.").format(names=", ".join(right[:_MOST_NAMED]))] if right else []
