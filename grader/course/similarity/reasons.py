"""Saying in plain words why a pair is listed, and which stretches of their answers to look at."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

from grader.course.similarity.answers import Answer, answer_of
from grader.course.similarity.findings import Finding, InLesson, Pair, Similarity
from grader.course.similarity.fingerprints import LINE, NAME, REMARK, SHAPE, Layer, prints_of, shapes_of
from grader.course.similarity.matches import Match
from grader.course.similarity.mistakes import SharedMistake
from grader.course.similarity.tokens import words
from grader.course.similarity.weights import STRONG_FROM

_LONGEST_QUOTE, _MOST_NAMES, _SMALL_CLASS = 90, 4, 10


@dataclass
class Exhibit:
    """Two answers to one question, and what they share."""

    lesson: str
    left: Answer
    right: Answer
    reasons: list[str] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)
    weight: float = 0

    def pieces(self, answer: Answer) -> list[tuple[str, bool]]:
        """Return the whole text of one side, cut into pieces, each with whether it is shared."""
        cuts = [0, *(cut for stretch in stretches(answer, self.shared) for cut in stretch), len(answer.text)]
        return [(answer.text[start:end], bool(place % 2)) for place, (start, end) in enumerate(pairwise(cuts))]


def exhibits_of(pair: Pair) -> list[Exhibit]:
    """Return them by lesson, and within a lesson the heaviest first."""
    return [each for shared in pair.lessons for each in sorted(_exhibits(shared), key=lambda each: -each.weight)]


def _exhibits(shared: InLesson) -> Iterator[Exhibit]:
    lesson, found = shared.left.record.lesson, dict[str, Exhibit]()
    for match in sorted(shared.matches, key=lambda match: -match.weights()[1]):
        exhibit = found.setdefault(match.left.name, Exhibit(lesson, match.left, match.right))
        exhibit.reasons.append(_SAY[match.layer](match) + _who_else(match))
        exhibit.shared |= match.shared
        exhibit.weight += match.weights()[1]
    for mistake in shared.mistakes:
        scores = [(one, score) for one in shared.authors for score in one.record.scores]
        left, right = (answer_of(one, score) for one, score in scores if score.name == mistake.exercise)
        if left and right:
            found.setdefault(mistake.exercise, Exhibit(lesson, left, right)).reasons.append(_mistake(mistake))
    yield from found.values()


def stretches(answer: Answer, keys: Set[str]) -> list[tuple[int, int]]:
    """Return where these keys stand in an answer, with neighbours on a line joined."""
    every = (each for prints in prints_of(answer.text, answer.written).values() for each in prints)
    joined: list[tuple[int, int]] = []
    for start, end in sorted((each.start, each.end) for each in every if each.key in keys):
        if joined and not answer.text[joined[-1][1] : start].strip(" "):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _shared_texts(match: Match, keys: Set[str]) -> list[str]:
    return [match.left.text[start:end] for start, end in stretches(match.left, keys)]


def _quote(texts: list[str]) -> str:
    text = " ".join(max(texts, key=len).split())
    if len(text) > _LONGEST_QUOTE:
        text = re.sub(r" \S{0,15}$", "", text[:_LONGEST_QUOTE]) + "..."
    return f'"{text}"'


def _prose(match: Match) -> str:
    texts, whole = _shared_texts(match, match.shared), words(match.left.text)
    if [word.text for word in whole] == [word.text for word in words(match.right.text)]:
        return f"The same text, word for word: {_quote([match.left.text])}."
    share = sum(len(words(text)) for text in texts) / len(whole)
    return f"{min(share, 1):.0%} of the text has the same wording, such as {_quote(texts)}."


def _comments(match: Match) -> str:
    texts = _shared_texts(match, match.shared)
    where = "a comment or message:" if len(texts) == 1 else f"{len(texts)} comments or messages, such as"
    return f"The same words in {where} {_quote(texts)}."


def _code(match: Match) -> str:
    by_kind, (left, right) = defaultdict(list), (match.left.text, match.right.text)
    for key in sorted(match.shared):
        by_kind[key[0]].append(key)
    if left.split() == right.split():
        return "The same code, letter for letter."
    if match.right.author is None:
        parts = [f"{counted(len(by_kind[LINE]), 'line')} exactly as ours"] if by_kind[LINE] else []
    elif sorted(shapes_of(left)) == sorted(shapes_of(right)):
        parts = ["the same code, if names, comments, layout and order are ignored"]
    else:
        texts = _shared_texts(match, {*by_kind[SHAPE], *by_kind[LINE]})
        parts = [f"{counted(len(texts), 'piece')} of unusual code, such as {_quote(texts)}"] if texts else []
    if names := [key[1:] for key in sorted(by_kind[NAME], key=lambda key: (match.spread.students[key], -len(key)))]:
        parts.append(f"the same {'name' if len(names) == 1 else 'names'} ({', '.join(names[:_MOST_NAMES])})")
    if by_kind[REMARK]:
        parts.append(f"the same comment at the end of {counted(len(by_kind[REMARK]), 'line')}")
    sentence = "; ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."


_SAY = {Layer.code: _code, Layer.comments: _comments, Layer.prose: _prose}


def _who_else(match: Match) -> str:
    if match.right.author is None:
        return ""
    others = median_low(match.spread.students[key] for key in match.shared) - 2
    return f" Much of it is also in {counted(others, 'other hand-in')}." if others else ""


def _mistake(mistake: SharedMistake) -> str:
    what = f"The same mistake, {mistake.id}" if mistake.id else "The same failure, with the same message"
    return f"{what}, as in only {mistake.made_by} of {mistake.out_of} hand-ins."


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def strength(finding: Finding) -> str:
    return f"{'strong' if finding.weight >= STRONG_FROM else 'some'} evidence, weight {finding.weight:.0f}"


def notes(found: Similarity) -> Iterator[str]:
    """Say what was compared, and what the list cannot show."""
    if not found.compared:
        yield "There are no hand-ins to compare."
        return
    lessons = ", ".join(found.compared) if len(found.compared) < 4 else counted(len(found.compared), "lesson")
    yield f"Compared {counted(sum(found.compared.values()), 'hand-in')} of {lessons}."
    if found.alike and min(found.compared.values()) < _SMALL_CLASS:
        yield "With so few hand-ins it is hard to tell what is rare. Trust shared words more than shared code."
    if found.allowed:
        yield (
            f"Not listed: {counted(found.allowed, 'pair')} from one student or one group. "
            "If a lesson is not group work, say so under [groups] in policy.toml."
        )
    for lesson in found.without_solution:
        yield f"This install lacks the solutions of {lesson}. Students who pasted them may be listed as alike."
