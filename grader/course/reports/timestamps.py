"""Keeping nbgrader's `timestamp.txt` in step with the gradebook. Where they differ, it calls a hand-in ungraded."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from grader.course.reports.class_results import ClassResults
from grader.course.reports.late import Timing
from grader.course.store.arrival import Arrival
from grader.course.store.files import write_file
from grader.course.store.folder import Course
from grader.course.store.receipts import TIMESTAMP, collected_at, is_ours, our_stamp, read_receipt
from grader.course.store.records import Record

# `nbgrader autograde` takes up a hand-in again only if its graded copy has an earlier time.
_LONG_AGO = datetime(1971, 1, 1)


def arrivals_of(record: Record) -> list[Arrival]:
    """Return each time that a file of this hand-in came in, whether it counts or not."""
    firsts = [record.arrival, *(version.arrival for version in record.history.versions)]
    firsts += [record.later.arrival] if record.later else []
    return [arrival for first in firsts for arrival in (first, first.again) if arrival]


def waits_for_grading(course: Course, record: Record) -> bool:
    """Say whether `nbgrader collect` has brought a hand-in that no run has seen."""
    time = collected_at(read_receipt(_stamp_path(course, "submitted", record)))
    return bool(time) and time not in {arrival.time for arrival in arrivals_of(record)}


def keep_timestamps(results: ClassResults, timings: Mapping[tuple[str, str], Timing]) -> None:
    for record in results.records:
        submitted, graded = (_stamp_path(results.course, step, record) for step in ("submitted", "autograded"))
        arrived, stamp = timings[record.key].arrived, read_receipt(submitted)
        if waits_for_grading(results.course, record):
            _set(graded, _LONG_AGO)
        elif not stamp or is_ours(stamp):
            _set(submitted, arrived)
            _set(graded, arrived)
        elif time := collected_at(stamp):
            # The record has the exchange's own time, so nothing is lost where the policy gives another.
            if arrived != datetime.fromisoformat(time).astimezone(UTC).replace(tzinfo=None):
                _set(submitted, arrived)
            _set(graded, arrived)


def _stamp_path(course: Course, step: str, record: Record) -> Path:
    return course.notebook_path(step, *record.key).with_name(TIMESTAMP)


def _set(path: Path, time: datetime | None) -> None:
    if time is None:
        path.unlink(missing_ok=True)
    elif read_receipt(path) != our_stamp(time) and path.parent.is_dir():
        write_file(path, our_stamp(time))
