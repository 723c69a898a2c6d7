"""Parts from earlier lessons and borrowed ones, as live objects for a notebook's experiments."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from grader.catalogue import Catalogue
from grader.checking.extract.program import Program
from grader.checking.nearby import Nearby
from grader.checking.observe.builder import Builder
from grader.checking.observe.conditions import OBSERVING, standard_conditions, usual_settings
from grader.checking.observe.in_process import observe_here
from grader.checking.work_folder import WorkFolder
from grader.devices import get_device
from grader.errors import GraderError
from grader.language import N_, _

_YOURS, _THE_COURSES = N_("your {names}"), N_("the course's {names}")
# Of a part of this very lesson, which the course's stands in for at the student's wish.
BORROWED = "borrowed"


@dataclass(frozen=True)
class EarlierPart:
    name: str
    # _YOURS, _THE_COURSES, BORROWED, or nothing when there is neither.
    whose: str


_handed_out: list[tuple[Any, EarlierPart]] = []


@cache
def _builder() -> Builder:
    return Builder(get_device())


@cache
def _folder(catalogue: Catalogue, path: Path, _saved: tuple[int, ...]) -> WorkFolder:
    return WorkFolder(catalogue, path, observe_here)


@usual_settings()
def earlier_part(catalogue: Catalogue, name: str) -> Any:
    """Return the student's saved part if it passes, else the stand-in, else something that says what to do."""
    if OBSERVING.get():
        raise GraderError(
            _("An answer cannot fetch {name} from the course. Earlier parts are in scope by name.").format(name=name)
        )
    nearby = Nearby(catalogue, here := Path.cwd())
    saved = tuple(path.stat().st_mtime_ns for path in (*nearby.here, *nearby.beside) if path.is_file())
    program = _folder(catalogue, here, saved).for_experiments(name)
    if program is None:
        part, whose = _placeholder(name, catalogue.homes[name].name), ""
    else:
        with standard_conditions(get_device()):
            part, whose = _builder().build(program), _THE_COURSES if program.stand_in else _YOURS
    _handed_out.append((part, EarlierPart(name, whose)))
    return part


@usual_settings()
def borrowed_part(program: Program) -> Any:
    with standard_conditions(get_device()):
        # A builder of its own, so that the same part fetched for a later lesson is not taken for borrowed.
        part = Builder(get_device()).build(program)
    _handed_out.append((part, EarlierPart(program.name, BORROWED)))
    return part


def origin_of(part: Any) -> EarlierPart | None:
    """Say where `part` came from, if this module made it."""
    return next((origin for given, origin in reversed(_handed_out) if given is part), None)


def _placeholder(name: str, lesson: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise GraderError(
            _("Finish {name} in {lesson} first, save, and run this notebook again.").format(name=name, lesson=lesson)
        )

    return type(name, (), {"__init__": refuse})
