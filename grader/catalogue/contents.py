"""The lessons of one course, in order, and their exercises by name."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from grader.catalogue.lesson import Lesson, Listing
from grader.errors import GraderError
from grader.paths import in_language

if TYPE_CHECKING:
    from grader.contract import Exercise


class Catalogue:
    def __init__(self, lessons: Iterable[Lesson], left_out: Mapping[str, str] | None = None) -> None:
        self.lessons = {lesson.name: lesson for lesson in sorted(lessons, key=lambda lesson: lesson.name)}
        # Lessons that were found and cannot be used here, each with the reason.
        self.left_out = dict(left_out or {})
        # The lesson of each exercise, in the course's order.
        self.homes = {name: lesson for lesson in self.lessons.values() for name in lesson.outline.exercises}

    def with_lesson(self, lesson: Lesson) -> "Catalogue":
        """Return a catalogue with one more lesson, or with another version of one."""
        return Catalogue((self.lessons | {lesson.name: lesson}).values(), self.left_out)

    def listing(self, name: str) -> Listing:
        return self.homes[name].outline.exercises[name]

    def exercise(self, name: str) -> "Exercise":
        return self.homes[name].exercises[name]

    def after(self, lesson: str) -> str:
        """Return the name of the next lesson, if there is one."""
        return min((name for name in self.lessons if name > lesson), default="")

    def earlier_than(self, name: str) -> frozenset[str]:
        """Return the exercises that the answer to `name` may build on."""
        order = list(self.homes)
        return frozenset(order[: order.index(name)])

    def beneath(self, name: str) -> list[str]:
        """Return the exercises that the solution of `name` calls, directly or not."""
        found = list(self.listing(name).uses)
        for part in found:
            found += [used for used in self.listing(part).uses if used not in found]
        return found

    def code_digest(self, name: str) -> str:
        """Return a digest of an exercise's solution with all that it calls; nothing if there is no such exercise."""
        if name not in self.homes:
            return ""
        codes = [self.listing(part).code for part in (name, *self.beneath(name))]
        return hashlib.sha256("".join(codes).encode()).hexdigest()[:16]

    @cached_property
    def stubs(self) -> frozenset[str]:
        return frozenset(filter(None, (self.listing(name).stub for name in self.homes)))

    def notebooks(self, language: str) -> dict[str, Path]:
        """Return the students' notebook of each lesson that has this edition. An instructor's is in every edition."""
        folders = {
            n: it.notebooks if it.folder else in_language(it.notebooks, language) for n, it in self.lessons.items()
        }
        paths = {name: folder / f"{name}.ipynb" for name, folder in folders.items()}
        return {name: path for name, path in paths.items() if path.is_file()}


def select_lessons(text: str, lessons: Iterable[str], unusable: Mapping[str, str] | None = None) -> list[str]:
    """Read a list such as "0-3, 50_mine". Return those of `lessons` that it names, in their order."""
    unusable = unusable or {}
    names, chosen = sorted({*lessons, *unusable}), set[str]()
    numbered = {int(name[:2]): name for name in names}
    for item in filter(None, re.split(r"[,\s]+", text)):
        span = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", item)
        if span and (first := int(span[1])) in numbered and (last := int(span[2] or span[1])) in numbered:
            if first > last:
                raise GraderError(f"{item} runs backwards.")
            chosen |= {name for number, name in numbered.items() if first <= number <= last}
        elif item.removesuffix(".ipynb") in names:
            chosen.add(item.removesuffix(".ipynb"))
        else:
            raise GraderError(f"There is no lesson {item!r}. The lessons are {_spans(numbered)}; write 7 or 0-3,7.")
    if refused := sorted(chosen & set(unusable)):
        raise GraderError(f"{refused[0]} cannot be used: {unusable[refused[0]]}.")
    return sorted(chosen)


def _spans(numbers: Iterable[int]) -> str:
    present = set(numbers)
    starts, ends = (sorted(n for n in present if n + step not in present) for step in (-1, 1))
    return ", ".join(f"{a} to {b}" if b > a else str(a) for a, b in zip(starts, ends, strict=True))
