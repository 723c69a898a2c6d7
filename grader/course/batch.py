"""Grading a class: new hand-ins, and stored ones whose checks have changed."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbgrader.api import Gradebook
from tqdm import tqdm

from grader.course.changes import Change, keep_changes
from grader.course.engine import Task, not_graded
from grader.course.files import write_table
from grader.course.filing import file_result, stored_task, up_to_date
from grader.course.folder import Course
from grader.course.gradebook import handed_in
from grader.course.intake.choose import Entry, choose
from grader.course.intake.walk import walk
from grader.course.notes import is_doubt
from grader.course.pool import grade_all
from grader.course.publish import publish_pages, publish_scores
from grader.course.records import Arrival, Record
from grader.course.register import Register, read_roster_of
from grader.course.standings import read_standings
from grader.course.syncing import sync
from grader.isolation.worker import Setup

HANDINS_COLUMNS = ("student", "notebook", "file", "outcome", "notes")


@dataclass
class Run:
    """What one command did."""

    # What became of every file that was given.
    entries: list[Entry] = field(default_factory=list)
    # The stored hand-ins that were graded again.
    regraded: list[Record] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    changes_file: Path | None = None
    register: Register = field(init=False)

    @property
    def failed(self) -> bool:
        faults = [record.failure.status for record in self.regraded if record.failure]
        return "error" in [*faults, *(entry.outcome for entry in self.entries)]


@dataclass
class Batch:
    course: Course
    setup: Setup
    jobs: int
    warn: Callable[[str], None]

    def grade(self, submissions: Path, received: str = "") -> Run:
        """Grade what has changed under `submissions`. `received` is the time of files whose names do not tell."""
        with tempfile.TemporaryDirectory(prefix="grader-") as unpacked:
            files = walk(submissions, Path(unpacked), skip=self.course.root)
            with self._running() as (gradebook, run):
                run.entries = choose(files, submissions, list(self.course.assignments.values()))
                try:
                    self._grade_entries(gradebook, run, received, submissions.resolve())
                finally:
                    rows = [(e.student, e.lesson, e.file.name, e.outcome, "; ".join(e.notes)) for e in run.entries]
                    write_table(self.course.handins, HANDINS_COLUMNS, rows)
        return run

    def regrade(self, lessons: Collection[str]) -> Run:
        """Grade again each stored hand-in of these lessons that is not up to date."""
        with self._running() as (gradebook, run):
            sync(self.course, gradebook, set(lessons))
            self._work(gradebook, run, self._stale(gradebook, lessons, ()), {}, ())
        return run

    @contextmanager
    def _running(self) -> Iterator[tuple[Gradebook, Run]]:
        with self.course.opened() as gradebook:
            roster, run = read_roster_of(self.course), Run()
            before = read_standings(self.course, gradebook)
            try:
                yield gradebook, run
            finally:
                gradebook.db.rollback()
                run.register = publish_scores(self.course, gradebook, roster)
                run.changes, run.changes_file = keep_changes(self.course, before, run.register.standings)
            publish_pages(run.register)

    def _grade_entries(self, gradebook: Gradebook, run: Run, received: str, source: Path) -> None:
        counted = {(e.student, e.lesson): e for e in run.entries if e.outcome == "pending" or e.stands_for_hand_in}
        lessons = {lesson for _, lesson in counted}
        sync(self.course, gradebook, lessons)
        tasks = []
        for entry in counted.values():
            doubts = [note for note in entry.notes if is_doubt(note)]
            # Canvas knows better than the time of the download that a file was on time.
            time = entry.time or ("" if entry.late is False else received)
            task = Task(
                entry.student, entry.lesson, entry.file.path, Arrival(entry.file.name, time, bool(entry.late), doubts)
            )
            if entry.stands_for_hand_in:
                unread = not_graded(self.course, task, "unreadable", entry.notes[0])
                entry.notes += file_result(self.course, gradebook, unread)
            elif record := up_to_date(self.course, gradebook, self.setup, task):
                entry.outcome = "unchanged"
                entry.notes += record.repairs
            else:
                tasks.append(task)
        self._work(gradebook, run, [*tasks, *self._stale(gradebook, lessons, counted)], counted, (source,))

    def _stale(self, gradebook: Gradebook, lessons: Collection[str], but: Collection[tuple[str, str]]) -> list[Task]:
        """Return the stored hand-ins to grade again, so that a lesson is scored by one rule for everybody."""
        tasks = []
        for student, lesson in handed_in(gradebook):
            if lesson not in lessons or (student, lesson) in but:
                continue
            task = stored_task(self.course, student, lesson)
            record = Record.read(self.course.record_path(student, lesson))
            if task.path.exists():
                tasks += [] if up_to_date(self.course, gradebook, self.setup, task) else [task]
            elif record and (failure := record.failure):
                file_result(self.course, gradebook, not_graded(self.course, task, failure.status, failure.message))
            else:
                self.warn(f"{task.path} is gone, so its scores stay as they were.")
        return tasks

    def _work(
        self,
        gradebook: Gradebook,
        run: Run,
        tasks: Sequence[Task],
        entries: dict[tuple[str, str], Entry],
        private: tuple[Path, ...],
    ) -> None:
        setup = replace(self.setup, private=(*self.setup.private, self.course.root, *private))
        with closing(grade_all(self.course, setup, tasks, self.jobs, self.warn)) as results:
            for graded in tqdm(results, "Grading", len(tasks), unit="notebook", disable=None if tasks else True):
                record, notes = graded.record, file_result(self.course, gradebook, graded)
                if entry := entries.get((record.student, record.lesson)):
                    entry.outcome = record.failure.status if record.failure else "graded"
                    entry.notes += [*([record.failure.message] if record.failure else record.repairs), *notes]
                else:
                    run.regraded.append(record)
