"""The manual marks of one question. The gradebook's points and comment count; the log says how they came about."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from uuid import uuid4

from grader.course.store.assignment import Assignment
from grader.course.store.gradebook import Gradebook, StoredMark
from grader.course.store.history import digest_of
from grader.course.store.mark_log import Entry
from grader.course.store.records import Record
from grader.course.store.rubric import Rubric, starting_rubric

# Who gave a mark that the log does not know.
FORMGRADER = "Formgrader"


@dataclass(frozen=True)
class Choice:
    """What a marker gives: rubric items, or else points, and a comment. With none of them, the mark is taken away."""

    items: tuple[str, ...] = ()
    points: float | None = None
    comment: str = ""


@dataclass(frozen=True)
class Mark:
    points: float | None = None
    items: tuple[str, ...] = ()
    # The marker's own words, without those of the items.
    comment: str = ""
    # Whether it was given for another answer or maximum, and waits for a second look.
    stale: bool = False
    by: str = ""
    when: str = ""
    by_rule: bool = False
    entry: int = 0
    # Who let it stand after its answer or maximum had changed.
    kept_by: str = ""

    @property
    def choice(self) -> Choice:
        return Choice(self.items, None if self.items else self.points, self.comment)

    def version(self, answer: str) -> str:
        """Return a text that changes with the answer and with each new mark, but not with an edit of the rubric."""
        return f"{answer}:{digest_of(repr((self.entry, self.choice)))}"


def answer_digest(record: Record, question: str) -> str:
    answer = record.history.answers.get(question)
    return digest_of(answer.text + answer.pictures) if answer else ""


class Marks:
    """Change marks only within `Course.marking`, or while holding `Course.saving` and a transaction."""

    def __init__(self, gradebook: Gradebook, assignment: Assignment, question: str, action: str = "") -> None:
        """All that this object gives is one action, to be undone as a whole."""
        self._gradebook, self._log, self._assignment = gradebook, gradebook.log, assignment
        self.question, self._place, self._action = question, (assignment.name, question), action or uuid4().hex

    @cached_property
    def rubric(self) -> Rubric:
        stored = self._log.rubric(*self._place)
        rubric = Rubric.of(stored) if stored else starting_rubric(self._assignment, self.question)
        return rubric.out_of(self._gradebook.worth(*self._place))

    def current(self, student: str = "") -> dict[str, Mark]:
        """Return the mark of each hand-in, or of one student's. An unmarked answer has an empty one."""
        latest = self._latest(student)
        return {name: _mark(row, latest.get(name)) for name, row in self._stored(student).items()}

    def entries(self, student: str = "") -> list[Entry]:
        return self._log.entries(*self._place, student)

    def give(self, record: Record, choice: Choice, by: str, by_rule: bool = False, first_by: str = "") -> None:
        items = [item.id for item in self.rubric.chosen(choice.items)]
        points = self.rubric.total(items) if items else choice.points
        listed = self.rubric.lines(items, record.language).strip()
        row, now = self._stored(record.student)[record.student], datetime.now(UTC).isoformat(timespec="seconds")
        given = answer_digest(record, self.question), record.language, points, items, listed, choice.comment.strip()
        before = row.points, row.comment, row.stale
        entry = Entry(record.student, *given, by, now, by_rule, self._action, before, first_by)
        if earlier := self._continued_by(entry):
            entry = replace(entry, id=earlier.id, action=earlier.action, before=earlier.before)
        self._write(row, entry)

    def confirm(self, record: Record, by: str) -> None:
        """Let a stale mark stand with its points. Items that now add up to others stay only as words."""
        mark, row = self.current(record.student)[record.student], self._stored(record.student)[record.student]
        fits = all(map(self.rubric.find, mark.items)) and self.rubric.total(mark.items) == mark.points
        self.give(record, mark.choice if fits else Choice((), mark.points, row.comment), by, first_by=mark.by)

    def _continued_by(self, new: Entry) -> Entry | None:
        """A comment is saved at each pause in typing, and all of it should be one step to undo."""
        old = self._latest(new.student).get(new.student)
        if not old or not all(map(_changes_only_the_comment, (old, new))):
            return None
        is_next = (old.answer, old.items, _joined([old.listed, old.comment])) == (new.answer, new.items, new.before[1])
        return old if is_next and old.action == self.last_action(new.by) else None

    def change_rubric(self, rubric: Rubric) -> None:
        """Store it, and bring every mark that has its items in line."""
        self._log.keep_rubric(*self._place, asdict(rubric))
        self.rubric = rubric
        self._follow()

    def last_action(self, by: str) -> str:
        return next((entry.action for entry in reversed(self.entries()) if entry.by == by and not entry.fate), "")

    def undo(self, action: str, record_of: Callable[[str], Record | None]) -> tuple[list[str], list[str]]:
        """Return the students whose marks went back, and those whose marks somebody has changed since."""
        undone, kept, marks, stored = list[str](), list[str](), self.current(), self._stored()
        for entry in (entry for entry in self.entries() if entry.action == action and not entry.fate):
            mark, record = marks.get(entry.student), record_of(entry.student)
            is_ours = mark and (mark.entry, mark.points, mark.comment) == (entry.id, entry.points, entry.comment)
            if record and is_ours:
                self._gradebook.put_mark(stored[entry.student], *self._restorable(entry, record))
            (undone if record and is_ours else kept).append(entry.student)
            self._log.keep(*self._place, replace(entry, fate="undone" if record and is_ours else "stays"))
        self._follow()
        return undone, kept

    def _restorable(self, entry: Entry, record: Record) -> tuple[float | None, str, bool]:
        """An earlier mark must not come back as if it had been given for today's answer."""
        points, comment, stale = entry.before
        noted = record.history.marks.get(self.question)
        fits = entry.answer == answer_digest(record, self.question) and (not stale or (noted and noted[0] == points))
        return (points, comment, stale) if fits else (None, "", False)

    def _follow(self) -> None:
        latest = self._latest()
        for student, row in self._stored().items():
            mark = _mark(row, latest.get(student))
            # A stale mark stays as it is, so that an edit of the rubric does not confirm it.
            if mark.items and not mark.stale and all(map(self.rubric.find, mark.items)):
                listed = self.rubric.lines(mark.items, (entry := latest[student]).language).strip()
                if (points := self.rubric.total(mark.items), listed) != (entry.points, entry.listed):
                    self._write(row, replace(entry, points=points, listed=listed, comment=mark.comment))

    def _write(self, row: StoredMark, entry: Entry) -> None:
        self._gradebook.put_mark(row, entry.points, _joined([entry.listed, entry.comment]))
        self._log.keep(*self._place, entry)

    def _stored(self, student: str = "") -> dict[str, StoredMark]:
        return self._gradebook.stored_marks(*self._place, student)

    def _latest(self, student: str = "") -> dict[str, Entry]:
        return {entry.student: entry for entry in self.entries(student) if entry.fate != "undone"}


def _mark(row: StoredMark, entry: Entry | None) -> Mark:
    if entry and row.points == entry.points and row.comment.startswith(entry.listed):
        own = row.comment.removeprefix(entry.listed).strip()
        by, kept_by = (entry.first_by, entry.by) if entry.first_by not in ("", entry.by) else (entry.by, "")
        return Mark(row.points, tuple(entry.items), own, row.stale, by, entry.when, entry.by_rule, entry.id, kept_by)
    is_marked = entry or row.points is not None or row.comment
    return Mark(row.points, (), row.comment.strip(), row.stale, FORMGRADER if is_marked else "")


def _changes_only_the_comment(entry: Entry) -> bool:
    points, comment, stale = entry.before
    has_a_comment = bool(entry.comment or comment != entry.listed)
    return has_a_comment and not stale and points == entry.points and comment.startswith(entry.listed)


def _joined(paragraphs: Sequence[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
