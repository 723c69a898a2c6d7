"""The marking pages. Each function returns the template and the values for one address."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from grader.course.marking.answers import Answer, Refused, Share, read_question, require_question, together
from grader.course.marking.evidence import evidence_for
from grader.course.marking.rubric_edits import item_version
from grader.course.marking.work import hand_in_of, own_cells
from grader.course.marking.written_view import lesson_texts, more_of_answer
from grader.course.reports.class_report import common_mistakes
from grader.course.reports.class_results import ClassResults
from grader.course.reports.follow_up import warnings
from grader.course.reports.publish import look
from grader.course.store.folder import Course
from grader.course.store.mark_log import Entry
from grader.course.store.marks import Marks, answer_digest
from grader.course.store.mistake_rules import has_failed, mistake_of
from grader.course.store.records import Record
from grader.course.store.rubric import Item

Query = Mapping[str, str]
Page = tuple[str, dict[str, Any]]
_DOUBTS_WITH_EVIDENCE = 12
_STOPPED = {"timeout": "It ran past the time limit.", "crashed": "It ended its process, or went past a limit."}


def overview(course: Course, _query: Query) -> Page:
    results = look(course)
    lessons = [_progress(results, lesson) for lesson in reversed(results.lessons)]
    return "overview.html", {"lessons": lessons, "doubts": len(results.doubts), "warnings": list(warnings(results))}


def _progress(results: ClassResults, lesson: str) -> dict[str, Any]:
    assignment, written = results.course.assignments[lesson], []
    for name in assignment.written:
        answers = read_question(results, lesson, name).answers
        waiting = [answer for answer in answers if answer.waits]
        markers = Counter(a.mark.by for a in answers if a.mark.points is not None and not a.mark.stale)
        counts = {"all": len(answers), "waiting": len(waiting), "to_read": len(together(waiting))}
        written.append({"name": name, "markers": markers.most_common(), **counts})
    failed = [score for record in results.by_lesson[lesson] for score in record.scores if has_failed(score)]
    coded = [
        {"name": name, "failed": len(own), "mistakes": len({mistake_of(score) for score in own} - {""})}
        | {"marked": sum(score.manual is not None for score in own)}
        for name in assignment.exercises
        if (own := [score for score in failed if score.name == name])
    ]
    return {"name": lesson, "title": assignment.current().title, "written": written, "coded": coded}


def written(course: Course, query: Query) -> Page:
    lesson, name = _place(course, query, is_written=True)
    names, share = course.assignments[lesson].written, Share.read(f"{query.get('share', 1)}/{query.get('of', 1)}")
    following = names[names.index(name) + 1 :][:1]
    values = {"lesson": lesson, "question": name, "share": share, "following": following, "only": query.get("only", "")}
    return "written.html", values | lesson_texts(course, lesson, name)


@dataclass
class Group:
    """The failed answers with one mistake, or with none that has a name."""

    mistake: str
    says: list[str]
    rule: Item | None
    answers: list[Answer]

    @property
    def version(self) -> str:
        return item_version(self.rule)


def code(course: Course, query: Query) -> Page:
    lesson, name = _place(course, query, is_written=False)
    question = read_question(results := look(course, lesson), lesson, name)
    found = common_mistakes(course.catalogue, results.records)
    says = _STOPPED | {mistake.id: mistake.says for mistake in found if mistake.exercise == name}
    # A rule whose students have all corrected their code still holds for later hand-ins.
    grouped: dict[str, list[Answer]] = defaultdict(list, {item.mistake: [] for item in question.rubric.items})
    for answer in (answer for answer in question.answers if has_failed(answer.score)):
        grouped[mistake_of(answer.score)].append(answer)
    groups = [
        Group(key, [says[part] for part in key.split("+") if part in says], question.rubric.rule_for(key), answers)
        for key, answers in sorted(grouped.items(), key=lambda pair: (not pair[0], -len(pair[1]), pair[0]))
    ]
    return "code.html", {"lesson": lesson, "question": name, "worth": question.rubric.worth, "groups": groups}


def doubts(course: Course, query: Query) -> Page:
    results, wanted = look(course), query.get("id", "")
    chosen = [doubt for doubt in results.doubts if wanted in ("", doubt.id)]
    return "doubts.html", {
        "kinds": {kind: list(alike) for kind, alike in groupby(chosen, key=lambda doubt: doubt.kind)},
        "evidence_for": partial(evidence_for, results),
        "with_evidence": _DOUBTS_WITH_EVIDENCE,
        "others": len(results.doubts) - len(chosen),
        "decisions": [decision for decision in reversed(results.decisions.all) if wanted in ("", decision.id)],
        "people": list(map(str, results.everyone.people)),
    }


def students(course: Course, _query: Query) -> Page:
    results, by_student = look(course), defaultdict[str, dict[str, Record]](dict)
    for record in results.shown:
        by_student[record.student][record.lesson] = record
    held = {(doubt.student, doubt.lesson) for doubt in results.doubts}
    return "students.html", {"results": results, "by_student": by_student, "held": held}


def student(course: Course, query: Query) -> Page:
    results, name = look(course), query.get("name", "")
    own = {record.lesson: record for record in results.shown if record.student == name}
    if not own:
        raise Refused(f"{name!r} has handed nothing in.")
    record = own.get(query.get("lesson", "")) or own[max(own)]
    owner, marks, histories = record.through or record.student, {}, {}
    with course.reading() as gradebook:
        for score in record.scores:
            of_question = Marks(gradebook, course.assignments[record.lesson], score.name)
            marks[score.name] = of_question.current(owner)[owner]
            histories[score.name] = _last_of_each_turn(of_question.entries(owner))
    drawn = [question for question, answer in record.history.answers.items() if answer.pictures]
    return "student.html", {
        "name": results.name_of(record),
        "records": list(own.values()),
        "record": record,
        "owner": owner,
        "marks": marks,
        "versions": {question: mark.version(answer_digest(record, question)) for question, mark in marks.items()},
        "histories": histories,
        "pictures": {name: more_of_answer(course, replace(record, student=owner), name)["pictures"] for name in drawn},
        "questions": course.assignments[record.lesson].points,
        "doubts": [doubt for doubt in results.doubts if doubt.student == owner and doubt.lesson in ("", record.lesson)],
    }


def _last_of_each_turn(entries: list[Entry]) -> list[Entry]:
    """Each key press is an entry. Of one marker's in a row, the last tells the story."""
    standing = (entry for entry in entries if entry.fate != "undone")
    return [list(own)[-1] for _, own in groupby(standing, key=lambda entry: (entry.by, entry.answer))]


def notebook(course: Course, query: Query) -> Page:
    record, digest = find_record(course, query.get("name", ""), query.get("lesson", "")), query.get("file", "")
    cells, version = list(own_cells(hand_in_of(course, record, digest))), record.history.version(digest)
    counts = digest in ("", record.history.counting)
    arrival = version.arrival if version else record.arrival
    return "notebook.html", {"record": record, "cells": cells, "arrival": arrival, "counts": counts, "digest": digest}


def find_record(course: Course, name: str, lesson: str) -> Record:
    """The gradebook is asked first, since the names become a path."""
    with course.reading() as gradebook:
        if gradebook.has(name, lesson) and lesson in course.assignments and (record := course.record(name, lesson)):
            return record
    raise Refused(f"{name!r} has no hand-in for {lesson!r}.")


def _place(course: Course, query: Query, is_written: bool) -> tuple[str, str]:
    require_question(course, lesson := query.get("lesson", ""))
    assignment, name = course.assignments[lesson], query.get("question", "")
    if name not in (assignment.written if is_written else assignment.exercises):
        raise Refused(f"{lesson} has no {'written question' if is_written else 'exercise'} {name!r}.")
    return lesson, name


PAGES: dict[str, Callable[[Course, Query], Page]] = {"": overview} | {
    page.__name__: page for page in (written, code, doubts, students, student, notebook)
}
