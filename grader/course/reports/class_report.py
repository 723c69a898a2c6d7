"""The class report: how each lesson went, what to teach again, and who needs attention."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from grader.catalogue import Catalogue
from grader.course.reports.class_results import ClassResults
from grader.course.reports.follow_up import needs_attention, warnings
from grader.course.store.files import write_file
from grader.course.store.marking_address import marking_address
from grader.course.store.records import Record, Score
from grader.course.templating import render

_MOST_BARS = 12


@dataclass
class Mistake:
    exercise: str
    id: str
    says: str
    students: list[str]


def write_report(results: ClassResults) -> None:
    write_file(results.course.report, report_page(results, marking_address(results.course.root)))


def report_page(results: ClassResults, marking: str) -> str:
    """With `marking`, the address of the marking page, a student's name leads to their page there."""
    lessons = [_lesson(results, lesson) for lesson in reversed(results.lessons)]
    by_student: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in results.shown:
        by_student[record.student][record.lesson] = record

    def called(student: str, lesson: str = "") -> str:
        own = by_student[student]
        return results.name_of(own.get(lesson) or own[max(own)])

    def feedback(student: str, lesson: str) -> str:
        path = results.course.feedback_path(student, lesson).relative_to(results.course.root)
        return quote(path.as_posix()) if lesson in by_student.get(student, {}) else ""

    def page(student: str, lesson: str) -> str:
        live = f"{marking}student?{urlencode({'name': student, 'lesson': lesson})}"
        return live if marking and feedback(student, lesson) else feedback(student, lesson)

    def notebook(record: Record) -> str:
        path = results.course.notebook_path("submitted", record.through or record.student, record.lesson)
        return quote(path.relative_to(results.course.root).as_posix()) if record.history.counting else ""

    values: dict[str, Any] = {
        "lessons": lessons,
        "by_student": by_student,
        "warnings": list(warnings(results)),
        "feedback": feedback,
        "page": page,
        "notebook": notebook,
        "marking": marking,
    }
    values |= {"called": called, "held": {(doubt.student, doubt.lesson) for doubt in results.doubts}}
    return render("report.html", results=results, language="en", **values)


def common_mistakes(catalogue: Catalogue, records: Sequence[Record]) -> list[Mistake]:
    """Return the named mistakes, the most common first."""
    found: dict[tuple[str, str], list[tuple[str, Score]]] = defaultdict(list)
    for record in records:
        for score in record.scores:
            for mistake in filter(None, score.mistake.split("+")):
                found[score.name, mistake].append((record.student, score))
    mistakes = [
        Mistake(*key, _says(catalogue, *key, made[0][1]), [student for student, _ in made])
        for key, made in found.items()
    ]
    return sorted(mistakes, key=lambda mistake: -len(mistake.students))


def _says(catalogue: Catalogue, exercise: str, mistake: str, example: Score) -> str:
    names = [exercise, *catalogue.beneath(exercise)] if exercise in catalogue.homes else []
    known = (catalogue.listing(name).mistakes.get(mistake) for name in names)
    return next(filter(None, known), example.message.partition("\n")[0].partition(": ")[2])


def _lesson(results: ClassResults, lesson: str) -> dict[str, Any]:
    records = results.by_lesson[lesson]
    totals = [record.total for record in records if record.total is not None]
    scores: dict[str, list[Score]] = defaultdict(list)
    for record in records:
        for score in () if record.failure else record.scores:
            scores[score.name].append(score)
    most = max(record.max_points for record in records)
    return {
        "name": lesson,
        "title": results.course.assignments[lesson].current().title,
        "handed_in": len(records),
        "max_points": most,
        "median": statistics.median(totals) if totals else None,
        "mean": statistics.fmean(totals) if totals else None,
        "bars": _histogram(totals, most),
        "exercises": [_exercise(name, own) for name, own in scores.items()],
        "mistakes": common_mistakes(results.course.catalogue, records),
        "unnamed": sum(s.status == "failed" and not s.mistake for own in scores.values() for s in own),
        "attention": needs_attention(results, lesson),
    }


def _exercise(name: str, scores: list[Score]) -> dict[str, Any]:
    counts = Counter(score.status for score in scores)
    marks = [score.points or 0 for score in scores if score.status == "marked"]
    mean = statistics.fmean(marks) if marks else None
    return {"name": name, "written": scores[0].written, "counts": counts, "of": len(scores), "mean_mark": mean}


def _histogram(totals: list[float], most: float) -> list[tuple[str, int]]:
    """Return each bar's whole points, and the number of totals that round down to them."""
    width = max(1, math.ceil(most / _MOST_BARS))
    counts = Counter(int(max(0, min(total, most)) // width) for total in totals)
    spans = [(start, min(start + width - 1, int(most))) for start in range(0, int(most) + 1, width)]
    return [(f"{low}–{high}" if high > low else str(low), counts[low // width]) for low, high in spans]
