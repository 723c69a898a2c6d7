"""A written question as the page's script gets it. All HTML in it is made here, from text that cannot run."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from grader.course.marking.answers import Answer, Question, local_time
from grader.course.marking.rubric_edits import item_version
from grader.course.marking.work import addresses, hand_in_of
from grader.course.rendering import comment, lesson_text, student_text
from grader.course.store.folder import Course
from grader.course.store.records import Record
from grader.course.store.rubric import without_items
from grader.language import ENGLISH


def question_view(course: Course, question: Question, known: Collection[str]) -> dict[str, Any]:
    """`known` are the kinds of answer whose text the page already has."""
    rubric, uses = question.rubric, Counter(item for answer in question.answers for item in answer.mark.items)
    texts = {answer.kind: answer.score.message for answer in question.answers if answer.kind not in known}
    items = [
        {"id": item.id, "key": key, "points": item.points, "words": item.words, "html": comment(item.words)}
        | {"partial": bool(item.instead_of), "uses": uses[item.id], "version": item_version(item)}
        | {"clashes": [other.id for other in rubric.items if item.clashes_with(other)]}
        for key, item in rubric.keys().items()
    ]
    return {
        "worth": rubric.worth,
        "items": items,
        "rows": [_row(course, answer) for answer in question.answers],
        "texts": {kind: {"typed": text, "html": student_text(text)} for kind, text in texts.items()},
    }


def _row(course: Course, answer: Answer) -> dict[str, Any]:
    mark = answer.mark
    return {
        "student": answer.record.student,
        "name": answer.name,
        "number": answer.number,
        "dealtAs": answer.dealt_as,
        "kind": answer.kind,
        "blank": answer.score.found != "manual",
        "inDoubt": answer.in_doubt,
        "hasMore": answer.has_pictures or (answer.in_doubt and not answer.score.message),
        "doubts": [
            {"id": doubt.id, "kind": doubt.kind, "says": doubt.says * (doubt.exercise == answer.score.name)}
            for doubt in answer.doubts
        ],
        "version": answer.version,
        "mark": {"items": mark.items, "points": mark.points, "comment": mark.comment, "stale": mark.stale}
        | {"by": mark.by, "keptBy": mark.kept_by, "when": local_time(course, mark.when)},
    }


def more_of_answer(course: Course, record: Record, question: str) -> dict[str, Any]:
    """Return its pictures and, for a blank, the student's text from elsewhere in the notebook."""
    hand_in = hand_in_of(course, record)
    stray = "" if hand_in.written.get(question) else hand_in.stray_text
    return {"pictures": addresses(hand_in.pictures_with(question)), "stray": student_text(stray)}


def lesson_texts(course: Course, lesson: str, question: str) -> dict[str, str]:
    """Return the question and its model answer as HTML."""
    assignment = course.assignments[lesson]
    model = f"There is none here, since {course.why_lacking(lesson)}."
    if assignment.lesson:
        model = without_items(assignment.current(ENGLISH, solved=True).cell(question).source)
    return {"asked": lesson_text(assignment.current().question_text(question)), "model": lesson_text(model)}
