"""What proves nothing between two students: the lessons' own text, our solutions, and the usual right answers."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from grader.catalogue import Lesson
from grader.catalogue.worked import worked_solutions
from grader.course.similarity.fingerprints import NAME, prints_of
from grader.course.store.assignment import Assignment
from grader.course.store.edition import Edition, current_editions, past_editions
from grader.language import LANGUAGES

_QUOTED_CODE = re.compile(r"```\w*(.*?)```|`([^`]+)`", re.DOTALL)


class Known:
    """It grows lesson by lesson, since an answer may quote an earlier lesson or carry an earlier solution along."""

    def __init__(self) -> None:
        # The keys of what students were handed, and of that together with all the right answers that we have.
        self.given: set[str] = set()
        self.usual: set[str] = set()

    def learn(self, assignment: Assignment) -> None:
        given, right = _of_lesson(assignment.lesson) if assignment.lesson else (frozenset(), frozenset())
        kept = map(Edition.read, assignment.archive.glob("*.ipynb") if assignment.archive else ())
        earlier = _of_editions(kept)
        self.given.update(given, earlier)
        self.usual.update(given, earlier, right)


def solutions_of(assignment: Assignment) -> dict[str, list[str]]:
    """Return each solution or model answer in every language. A lesson that this install lacks has none."""
    found: dict[str, list[str]] = {}
    for language in LANGUAGES:
        for name, worked in worked_solutions(assignment.lesson, language).items() if assignment.lesson else ():
            found[name] = list(dict.fromkeys([*found.get(name, []), worked.code or worked.text]))
    return found


@lru_cache(maxsize=64)
def _of_lesson(lesson: Lesson) -> tuple[frozenset[str], frozenset[str]]:
    worked = [each for language in LANGUAGES for each in worked_solutions(lesson, language).values()]
    right = [_of_cell(code, True) for code in (*(each.code for each in worked), *_right_variants(lesson))]
    right += [_of_cell(each.text, False) for each in worked]
    return _of_editions([*current_editions(lesson).values(), *past_editions(lesson.name)]), frozenset().union(*right)


def _of_editions(editions: Iterable[Edition]) -> frozenset[str]:
    cells = (cell for edition in editions for cell in edition.notebook["cells"])
    return frozenset().union(*(_of_cell("".join(cell["source"]), cell["cell_type"] == "code") for cell in cells))


def _right_variants(lesson: Lesson) -> Iterator[str]:
    """They tell a small class what a large one would show: which other ways to write an answer are natural."""
    with suppress(OSError, ValueError):
        for kinds in tomllib.loads(lesson.variants.read_text(encoding="utf-8-sig")).values():
            yield from (variant["code"] for variant in kinds.get("right", []) if "code" in variant)


@lru_cache(maxsize=8192)
def _of_cell(text: str, is_code: bool) -> frozenset[str]:
    code = [text] if is_code else ["".join(quoted) for quoted in _QUOTED_CODE.findall(text)]
    layers = [prints for piece in code for prints in prints_of(piece, written=False).values()]
    keys = {each.key for prints in (*layers, *prints_of(text, written=True).values()) for each in prints}
    # Any word of a lesson is a natural name for a variable.
    return frozenset(keys | {NAME + word for word in re.findall(r"[A-Za-z_]\w*", text, re.ASCII)})
