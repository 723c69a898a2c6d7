"""Changing a question's rubric, or the rule for a mistake. Every mark that has the item follows."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from uuid import uuid4

from grader.course.marking.answers import Refused
from grader.course.marking.giving import Desk, Seen, checked_words
from grader.course.store.history import digest_of
from grader.course.store.marks import Choice, answer_digest
from grader.course.store.mistake_rules import mistake_of
from grader.course.store.rubric import Item

_MOST_ITEMS = 30


def item_version(item: Item | None) -> str:
    return digest_of(repr(asdict(item))) if item else ""


def save_item(desk: Desk, item_id: str, seen: str, points: float | None, words: str) -> Item:
    """With no id, add an item. Negative points are a deduction."""
    rubric, words = desk.marks.rubric, " ".join(checked_words(words).split())
    old = _as_seen(rubric.find(item_id), seen)
    if not rubric.worth:
        raise Refused("This question is worth no points, so its rubric cannot be changed.")
    if points is None or not words or abs(points) > rubric.worth:
        raise Refused(f"An item needs words, and points from -{rubric.worth:g} to {rubric.worth:g}.")
    if not old and len(rubric.items) >= _MOST_ITEMS:
        raise Refused(f"A rubric may have {_MOST_ITEMS} items.")
    item = old or Item(uuid4().hex[:8], points, words)
    item = replace(item, points=points, words=words, translations=item.translations if words == item.words else {})
    desk.marks.change_rubric(rubric.with_item(item))
    return item


def remove_item(desk: Desk, item_id: str, seen: str) -> None:
    _as_seen(desk.marks.rubric.find(item_id), seen)
    if uses := sum(item_id in mark.items for mark in desk.marks.current().values()):
        raise Refused(f"Marks that have this item: {uses}. Take it off those first, or change its points and words.")
    desk.marks.change_rubric(desk.marks.rubric.without(item_id))


def rescale(desk: Desk) -> int:
    """After the question's points have changed, give each unchanged answer its items again, at their new worth."""
    count, answers = 0, {entry.id: entry.answer for entry in desk.marks.entries()}
    for student, mark in desk.marks.current().items():
        if mark.stale and mark.items and all(map(desk.marks.rubric.find, mark.items)):
            record, _mark = desk.hand_in(student)
            if answers[mark.entry] == answer_digest(record, desk.marks.question):
                desk.marks.give(record, mark.choice, desk.by, first_by=mark.by)
                count += 1
    return count


@dataclass(frozen=True)
class Rule:
    mistake: str
    # The version of the rule as the marker saw it; empty if there was none.
    seen: str
    points: float | None
    words: str
    later: bool


def save_rule(desk: Desk, rule: Rule, seen: Seen, chosen: Collection[str]) -> None:
    """`seen` has the students who were shown. Those of them who are not `chosen` are taken out of the group."""
    marks, old = desk.marks, _as_seen(desk.marks.rubric.rule_for(rule.mistake), rule.seen)
    if not rule.mistake or rule.points is None or not 0 <= rule.points <= marks.rubric.worth:
        raise Refused(f"Give the group points from 0 to {marks.rubric.worth:g}.")
    desk.require_unchanged(seen)
    item = Item(old.id if old else uuid4().hex[:8], rule.points, checked_words(rule.words), mistake=rule.mistake)
    marks.change_rubric(marks.rubric.with_item(replace(item, later=rule.later, by=desk.by)))
    for student, mark in marks.current().items():
        is_new = rule.later and student not in seen and not mark.by and _makes(desk, student, rule.mistake)
        if (student in chosen and student in seen) or is_new:
            if mark.stale or mark.items != (item.id,):
                marks.give(desk.hand_in(student)[0], Choice((item.id,), comment=mark.comment), desk.by, by_rule=True)
        elif student in seen and (item.id in mark.items or mark.by_rule or not mark.by):
            marks.give(desk.hand_in(student)[0], Choice(comment=mark.comment), desk.by)


def remove_rule(desk: Desk, mistake: str, seen: str) -> None:
    """The group gets its automatic points back."""
    if rule := _as_seen(desk.marks.rubric.rule_for(mistake), seen):
        for student, mark in desk.marks.current().items():
            if rule.id in mark.items:
                desk.marks.give(desk.hand_in(student)[0], Choice(comment=mark.comment), desk.by, by_rule=True)
        desk.marks.change_rubric(desk.marks.rubric.without(rule.id))


def _makes(desk: Desk, student: str, mistake: str) -> bool:
    record = desk.course.record(student, desk.lesson)
    return any(s.name == desk.marks.question and mistake_of(s) == mistake for s in (record.scores if record else ()))


def _as_seen(item: Item | None, seen: str) -> Item | None:
    if item_version(item) != seen:
        now = f"it is now worth {item.points:g}, and says “{item.words[:200]}”" if item else "it is gone"
        raise Refused(f"Another marker has changed this since you opened it: {now}. Open it again to go on.")
    return item
