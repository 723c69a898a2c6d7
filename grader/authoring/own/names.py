"""The names that an instructor's lesson and its exercises may have."""

import re
from collections.abc import Iterable

from grader.authoring.places import LessonError, line_of, line_of_answer
from grader.catalogue import Catalogue, Lesson
from grader.catalogue.loader import FIRST_OWN_NUMBER, built_in_names
from grader.errors import GraderError

# Marks a lesson's folder as the course's version of the built-in lesson of that name.
ADAPTED = "adapted.txt"
# Every answer has the first five in scope, and scores.csv has a row of the last.
_RESERVED = ("math", "np", "torch", "nn", "F", "device", "check", "ready", "late_penalty")


def is_adapted(draft: Lesson) -> bool:
    return draft.folder is not None and (draft.folder / ADAPTED).is_file() and draft.name in built_in_names()


def refuse_lesson_name(name: str, others: Iterable[str]) -> None:
    """`others` are the course's other lessons."""
    if not re.fullmatch(r"[0-9]{2}_\w{1,60}", name, re.ASCII):
        raise GraderError(
            f"{name!r} cannot name a lesson. Use a number, then letters, digits or _, as in 50_regression."
        )
    if clash := [other for other in built_in_names() if other[:2] == name[:2]]:
        raise GraderError(
            f"{name} clashes with the built-in lesson {clash[0]}. Give yours a number from {FIRST_OWN_NUMBER} to 99, "
            f"or adapt the built-in one with `grader copy {int(name[:2])}`."
        )
    if int(name[:2]) < FIRST_OWN_NUMBER:
        raise GraderError(
            f"The numbers below {FIRST_OWN_NUMBER} are kept for built-in lessons: give {name} a higher one."
        )
    if clash := [other for other in others if other[:2] == name[:2] and other != name]:
        raise GraderError(f"{name} has the same number as {clash[0]}: give it another.")


def taken_names(catalogue: Catalogue, lesson: str) -> dict[str, str]:
    """Return the names that a lesson cannot use for an exercise or a written question, and what has each."""
    # Also those of the built-in lessons that this course has replaced or left out.
    built_in = [Lesson.built_in(name).with_stored_outline() for name in built_in_names()]
    others = [other for other in (*built_in, *catalogue.lessons.values()) if other.name != lesson]
    # A name that the lesson had before an upgrade brought the same one stays the lesson's.
    kept = catalogue.lessons[lesson].names if lesson in catalogue.lessons else []
    taken = {name: f"the lesson {other.name}" for other in others for name in other.names if name not in kept}
    return taken | dict.fromkeys(_RESERVED, "the grader")


def refuse_clashes(catalogue: Catalogue, lesson: Lesson) -> None:
    taken = taken_names(catalogue, lesson.name)
    for name in (name for name in lesson.names if name in taken):
        written = name in lesson.outline.written
        line = line_of(lesson.source, f"written=.{name}") if written else line_of_answer(lesson.source, name)
        raise LessonError(lesson.source, line, f"{taken[name]} already has the name {name}. Choose another.")
