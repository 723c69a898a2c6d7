"""How the course stood when a run began. It outlives a killed run, so that the next can report the whole change."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from grader.course.reports.changes import Standing
from grader.course.store.files import clear_drafts, write_file
from grader.course.store.folder import Course
from grader.course.store.records import Record

_FILE = ".unfinished-run.json"


@dataclass
class Journal:
    # The name under `changes/` that this run's list will have.
    changes: str
    before: dict[tuple[str, str], Standing]

    @classmethod
    def begin(cls, course: Course, records: Sequence[Record]) -> "Journal":
        """Go on with an unfinished run's journal, or else write a new one."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = json.loads((course.root / _FILE).read_bytes())
            clear_drafts(course.root)
            return cls(stored["changes"], {(student, lesson): Standing(*s) for student, lesson, s in stored["before"]})
        stamp = f"{datetime.now(course.policy.time_zone):%Y-%m-%d-%H%M%S}"
        names = (f"{stamp}{f'-{n}' if n else ''}.csv" for n in count())
        name = next(name for name in names if not (course.root / "changes" / name).exists())
        journal = cls(name, {record.key: Standing.of(record) for record in records})
        before = [(*key, standing) for key, standing in journal.before.items()]
        write_file(course.root / _FILE, json.dumps({"changes": name, "before": before}))
        return journal

    def was_graded(self, record: Record) -> bool:
        """Say whether a hand-in was graded since the run first began."""
        return record.key not in self.before or self.before[record.key].graded_by != Standing.of(record).graded_by

    def end(self, course: Course) -> None:
        (course.root / _FILE).unlink(missing_ok=True)
