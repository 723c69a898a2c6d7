"""What a check adds for a student who keeps failing it, or who has borrowed the course's part."""

from collections import Counter
from dataclasses import replace

from grader.catalogue import Catalogue
from grader.catalogue.worked import worked_solutions
from grader.checking.judge.result import Result
from grader.language import _, current_language

_SEVERAL = 3
_failures: Counter[str] = Counter()


def with_way_forward(catalogue: Catalogue, result: Result, borrowed: bool) -> Result:
    name = result.exercise
    if result.passed:
        _failures[name] = 0
    elif result.status != "unanswered":
        _failures[name] += 1
    if borrowed:
        note = _("this is about your own {name}. Other cells use the course's until you run your answer cell again.")
    elif _failures[name] < _SEVERAL or result.status == "unanswered":
        return result
    elif worked_solutions(catalogue.homes[name], current_language()):
        note = _(
            'stuck, even with the hints? `solution("{name}")` shows the worked solution. `borrow("{name}")` lets you '
            "go on with the course's, and come back later. Both come from `grader`."
        )
    else:
        note = _(
            'stuck, even with the hints? You can go on, and come back later. `solution("{name}")` will show the worked '
            "solution once your instructor has released it."
        )
    return replace(result, notes=(*result.notes, note.format(name=name)))
