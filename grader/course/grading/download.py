"""A download's files, set against what the course already has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import zip_longest

from grader.course.grading.journal import Journal
from grader.course.grading.task import Task
from grader.course.intake.entries import Entry
from grader.course.lms.names import CANVAS
from grader.course.reports.class_results import ClassResults
from grader.course.store.arrival import Arrival
from grader.course.store.decisions import Decisions
from grader.course.store.doubts import Unplaced, read_unplaced, write_unplaced
from grader.course.store.files import write_table
from grader.course.store.folder import Course, aside_name
from grader.course.store.records import Record

HANDINS_COLUMNS = ("student", "notebook", "file", "outcome", "notes")


@dataclass
class Download:
    course: Course
    source: str
    entries: list[Entry]
    # The time of new files whose names do not tell.
    received: str
    journal: Journal
    # The entry that stands for each hand-in.
    counted: dict[tuple[str, str], Entry] = field(default_factory=dict)

    def tasks(self, stored: Sequence[Record]) -> list[Task]:
        """Return the files that are to count, and say of each other one why it does not."""
        earlier, decisions = {record.key: record for record in stored}, Decisions(self.course.root)
        begun, seen = {lesson for _, lesson in self.journal.before}, datetime.now(UTC).isoformat()
        for file in self.entries:
            if file.lesson and file.lesson not in self.course.catalogue.lessons:
                file.outcome, file.stands_for_hand_in = "error", False
                file.notes = [f"{file.lesson} cannot be graded here: {self.course.why_lacking(file.lesson)}"]
        tasks = []
        for best in [entry for entry in self.entries if entry.outcome == "pending" or entry.stands_for_hand_in]:
            key = best.student, best.lesson
            if entry := _unless_overruled(best, earlier.get(key), decisions):
                self.counted[key], new = (
                    entry,
                    Arrival("", source=self.source, seen=seen, follows=entry.lesson in begun),
                )
                rivals = [rival for rival in entry.rivals if rival.content != entry.content]
                others = tuple(Task(*key, rival.file.path, self._arrival(rival, new, None)) for rival in rivals)
                arrival = self._arrival(entry, new, earlier.get(key))
                tasks.append(Task(*key, entry.file.path, arrival, others, (self.source, entry.file.name)))
        return tasks

    def _arrival(self, entry: Entry, new: Arrival, earlier: Record | None) -> Arrival:
        now = replace(entry.arrival(), source=new.source, seen=new.seen, follows=new.follows)
        if earlier and now.lms == CANVAS:
            # A file that has counted came in an earlier submission, and is no rival.
            counted = {version.digest for version in earlier.history.versions if version.done is not None}
            now = replace(now, concerns=[concern for concern in now.concerns if concern.about not in counted])
        if not (earlier and (known := earlier.history.version(entry.digest))):
            # Canvas knows better than the time of the download that a file was on time.
            return replace(now, time=now.time or ("" if now.lms == CANVAS and not now.late else self.received))
        # Downloaded again, the same file must not become late, and another download clears up nothing about this one.
        first = known.arrival
        concerns = list(dict.fromkeys([*first.concerns * (first.source != now.source), *now.concerns]))
        return replace(first, concerns=concerns, time=first.time or now.time * (first.file == now.file)).repeated_as(
            now
        )

    def earlier_attempts(self, tasks: Sequence[Task], stored: Sequence[Record]) -> list[list[Task]]:
        """Return the dated attempts before each file, in rounds. Graded first, they show a score that fell."""
        graded = {(*r.key, v.arrival.order) for r in stored for v in r.history.versions if v.done is not None}
        attempts = []
        for task in tasks:
            dated = {r.arrival.order: r for r in task.rivals if r.arrival.lms != CANVAS and r.arrival.order}
            before = [order for order in sorted(dated) if order < task.arrival.order]
            attempts.append([dated[order] for order in before if (task.student, task.lesson, order) not in graded])
        return [list(filter(None, each)) for each in zip_longest(*attempts)]

    def keep_unplaced(self) -> None:
        given = {entry.file.name for entry in self.entries}
        kept = [file for file in read_unplaced(self.course.root) if file.file not in given]
        new = [
            Unplaced(e.student, e.file.name, e.notes[0], e.could_be_for)
            for e in self.entries
            if e.could_be_for is not None
        ]
        write_unplaced(self.course.root, [*kept, *new])

    def report(self, results: ClassResults) -> None:
        """Write the fate of each file. It is told from the start of the run, even if the run was cut short once."""
        records = {record.key: record for record in results.records}
        for key, entry in self.counted.items():
            if record := records.get(key):
                self._describe(entry, record)
        for doubt in results.doubts:
            if counted := self.counted.get((doubt.student, doubt.lesson)):
                counted.notes.append(f"check: {doubt.says}")
        rows = [(e.student, e.lesson, e.file.name, e.outcome, "; ".join(e.notes)) for e in self.entries]
        write_table(self.course.handins, HANDINS_COLUMNS, rows)

    def _describe(self, entry: Entry, record: Record) -> None:
        if entry.outcome in ("unreadable", "error"):
            entry.notes += ["the score of this student's earlier hand-in is kept"] * bool(record.later)
        elif entry.outcome != "pending":
            entry.outcome = "graded" if self.journal.was_graded(record) else entry.outcome
            entry.notes += record.repairs
            if (before := self.journal.before.get(record.key)) and before.file not in ("", record.history.counting):
                entry.notes.append(f"replaces an earlier hand-in, kept as {aside_name(*record.key, before.file)}")


def _unless_overruled(entry: Entry, earlier: Record | None, decisions: Decisions) -> Entry | None:
    """Return the entry to grade, unless a person has chosen another file or the course has a later one."""
    if not earlier or earlier.failure:
        return entry
    chosen = decisions.latest(*earlier.key, "file")
    if chosen and entry.digest in chosen.facts["of"] and entry.digest != chosen.facts["chosen"]:
        entry.outcome, entry.notes = "superseded", [f"{chosen.by} chose {chosen.facts['name']}"]
        wanted = next((rival for rival in entry.rivals if rival.digest == chosen.facts["chosen"]), None)
        if not wanted or wanted.digest != earlier.history.counting:
            return None
        wanted.outcome, wanted.notes, wanted.rivals = "pending", [f"{chosen.by} chose this file"], entry.rivals
        return wanted
    is_here = earlier.history.counting in (each.digest for each in (entry, *entry.rivals))
    if not is_here and entry.arrival().lms == earlier.arrival.lms and 0 < entry.order < earlier.arrival.order:
        entry.outcome, entry.notes = "superseded", [f"{earlier.arrival.file} counts: it was handed in later"]
        return None
    return entry
