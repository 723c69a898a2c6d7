"""A variant as changes to the solution's words, so that the changes of several can be made at once."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_WORD = re.compile(r"\w+|\n *| +|.")


class Change(NamedTuple):
    start: int
    end: int
    words: tuple[str, ...]


def changes(solution: str, variant: str) -> tuple[Change, ...]:
    old, new = _WORD.findall(solution), _WORD.findall(variant)
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return tuple(Change(a, b, tuple(new[c:d])) for kind, a, b, c, d in steps if kind != "equal")


def merged(solution: str, variants: Sequence[tuple[Change, ...]]) -> str | None:
    """Return the solution with all the changes, or None if two of them want the same words."""
    words, limit, wanted = _WORD.findall(solution), None, {change for variant in variants for change in variant}
    # A step that one mistake leaves out cannot also hold another.
    gone = [change for change in wanted if not change.words]
    kept = [it for it in wanted if not any(cut != it and cut.start <= it.start < it.end <= cut.end for cut in gone)]
    for change in sorted(kept, reverse=True):
        if limit is not None and change.end > limit:
            return None
        words[change.start : change.end], limit = change.words, change.start
    return "".join(words)
