"""Mistakes that two students share, and few others made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grader.course.similarity.answers import Author
from grader.course.similarity.weights import RARE_SHARE
from grader.course.store.records import Score


@dataclass(frozen=True)
class SharedMistake:
    exercise: str
    # Empty for a failure that has no name, and the same message for both.
    id: str
    made_by: int
    out_of: int


class Mistakes:
    """Those of one lesson."""

    def __init__(self, authors: Sequence[Author]) -> None:
        self._of = {author: [key for score in author.record.scores for key in _keys(score)] for author in authors}
        self._made_by = Counter(key for keys in self._of.values() for key in keys)

    def shared(self, one: Author, other: Author) -> Iterator[SharedMistake]:
        for key in self._of[one]:
            if key in self._of[other] and self._made_by[key] <= RARE_SHARE * len(self._of):
                yield SharedMistake(key[0], key[1], self._made_by[key], len(self._of))


def _keys(score: Score) -> list[tuple[str, str, str]]:
    if score.mistake:
        return [(score.name, mistake, "") for mistake in score.mistake.split("+")]
    return [(score.name, "", score.message)] if score.found == "failed" else []
