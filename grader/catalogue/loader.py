"""The one loader: the built-in lessons, those that came in a handout, and those built in a course folder."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from grader.catalogue.contents import Catalogue
from grader.catalogue.lesson import Lesson
from grader.catalogue.worked import released_file
from grader.paths import PACKAGE

# Where a course folder, and a handout's copy of the package, keep an instructor's built lessons.
IN_COURSE, IN_HANDOUT = "built", "_own"
# The numbers below this are kept for built-in lessons, so that a later version's cannot clash with an instructor's.
FIRST_OWN_NUMBER = 50


def built_in_names() -> list[str]:
    return sorted(path.stem.removeprefix("lesson_") for path in (PACKAGE / "exercises").glob("lesson_*.py"))


def load(course: Path | None = None) -> Catalogue:
    """Return every lesson that has been built. An instructor's version of a lesson takes its place."""
    roots = [PACKAGE / IN_HANDOUT, *([course / IN_COURSE] if course else [])]
    own = _built(Lesson.in_folder(folder) for root in roots for folder in sorted(root.glob("[0-9][0-9]_*")))
    return _without_clashes({lesson.name: lesson for lesson in (*_built_in(), *own)})


@cache
def installed() -> Catalogue:
    """Return the lessons that a notebook can check: with GRADER_COURSE set, that course's too."""
    return load(Path(course).expanduser().resolve() if (course := os.environ.get("GRADER_COURSE")) else None)


@cache
def _built_in() -> list[Lesson]:
    return _built(map(Lesson.built_in, built_in_names()))


def _built(lessons: Iterable[Lesson]) -> list[Lesson]:
    return [_with_release(lesson.with_stored_outline()) for lesson in lessons if lesson.outline_path.is_file()]


def _with_release(lesson: Lesson) -> Lesson:
    released = None if lesson.source.is_file() else released_file(f"{lesson.name}.py")
    return replace(lesson, source=released) if released else lesson


def _without_clashes(lessons: dict[str, Lesson]) -> Catalogue:
    """The build refuses a clash, but an upgrade can bring one. The instructor's lesson has hand-ins, so it stays."""
    taken = {name: lesson.name for lesson in lessons.values() if lesson.folder for name in lesson.names}
    kept: list[Lesson] = []
    left_out, present = {}, set[str]()
    for name, lesson in sorted(lessons.items()):
        exercises = lesson.outline.exercises
        lacking = {used for listing in exercises.values() for used in listing.uses} - present - set(exercises)
        if clashes := [own for own in lesson.names if taken.get(own, name) != name]:
            left_out[name] = f"your lesson {taken[clashes[0]]} has the name {clashes[0]} too"
        elif lacking:
            left_out[name] = f"it builds on {min(lacking)}, which no earlier lesson has"
        else:
            kept.append(lesson)
            present |= set(exercises)
    return Catalogue(kept, left_out)
