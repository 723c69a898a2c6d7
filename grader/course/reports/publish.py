"""Writing what the gradebook holds into the files that people read."""

from collections.abc import Iterator
from itertools import chain

from grader.course.reports.class_report import write_report
from grader.course.reports.class_results import ClassResults
from grader.course.reports.doubting import open_doubts
from grader.course.reports.feedback import write_feedback
from grader.course.reports.for_marker import show_doubts
from grader.course.reports.late import apply_due_dates
from grader.course.reports.timestamps import keep_timestamps
from grader.course.roster.people import Roster
from grader.course.roster.stored import read_roster_of
from grader.course.store.doubts import write_doubts
from grader.course.store.files import write_table
from grader.course.store.folder import Course
from grader.course.store.gradebook import Gradebook
from grader.course.store.records import Record
from grader.course.store.scores import read_records

SCORES_COLUMNS = ("student", "notebook", "exercise", "points", "max_points", "status", "mistake")


def refresh(course: Course) -> ClassResults:
    """Bring `scores.csv`, the feedback and the report up to date with the marks and the policy."""
    with course.opened() as gradebook:
        results = publish_scores(course, gradebook, read_roster_of(course))
        publish_pages(results)
    return results


def look(course: Course, lesson: str = "") -> ClassResults:
    """Return the class as it is now, or one lesson of it, without writing anything or waiting for a run."""
    with course.reading() as gradebook:
        results = ClassResults(course, read_records(course, gradebook, lesson), read_roster_of(course))
    results.doubts = [d for d in open_doubts(results, apply_due_dates(results, None)) if lesson in ("", d.lesson)]
    return results


def publish_scores(course: Course, gradebook: Gradebook, roster: Roster | None) -> ClassResults:
    results = ClassResults(course, read_records(course, gradebook), roster)
    results.doubts = open_doubts(results, timings := apply_due_dates(results, gradebook))
    keep_timestamps(results, timings)
    write_doubts(course.root, results.doubts)
    unread = {(doubt.student, doubt.lesson) for doubt in results.doubts if doubt.kind == "unreadable"}
    rows = (_rows(record, (record.through or record.student, record.lesson) in unread) for record in results.shown)
    write_table(course.scores, SCORES_COLUMNS, chain.from_iterable(rows))
    return results


def publish_pages(results: ClassResults) -> None:
    show_doubts(results)
    write_feedback(results)
    write_report(results)


def _rows(record: Record, in_doubt: bool) -> Iterator[tuple[object, ...]]:
    for score in record.scores:
        status = record.later.status if record.later and in_doubt else score.status
        yield *record.key, score.name, score.points, score.max_points, status, score.mistake
    # Rows of their own, so that a student's points add up to the total.
    if record.penalty:
        yield *record.key, "late_penalty", -record.penalty, 0.0, "late", ""
    if record.adjustment:
        yield *record.key, "adjustment", record.adjustment, 0.0, "adjusted", ""
