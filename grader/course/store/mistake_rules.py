"""Partial credit for a named mistake, for hand-ins that are graded after the rule was made."""

from grader.course.store.assignment import Assignment
from grader.course.store.gradebook import Gradebook
from grader.course.store.marks import Choice, Marks
from grader.course.store.records import Record, Score

_STOPPED = ("timeout", "crashed")


def has_failed(score: Score) -> bool:
    return score.found in ("failed", *_STOPPED)


def mistake_of(score: Score) -> str:
    """Return the name under which failed answers are grouped, or nothing if theirs has no name."""
    return score.found if score.found in _STOPPED else score.mistake if score.found == "failed" else ""


def apply_rules(gradebook: Gradebook, assignment: Assignment, record: Record) -> None:
    """Give what the rules say, and take a rule's points from code that now passes. A person's own mark stays."""
    for score in record.scores:
        if score.written or not gradebook.log.rubric(record.lesson, score.name):
            continue
        marks = Marks(gradebook, assignment, score.name)
        mark, rule = marks.current(record.student)[record.student], marks.rubric.rule_for(mistake_of(score))
        # An empty mark by a person is how a student is taken out of a group.
        if mark.by and not mark.by_rule:
            continue
        if rule and rule.later and (mark.stale or mark.items != (rule.id,)):
            marks.give(record, Choice((rule.id,), comment=mark.comment), rule.by, by_rule=True)
        elif mark.items and score.found == "passed":
            marks.give(record, Choice(), mark.by, by_rule=True)
