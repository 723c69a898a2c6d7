"""The one reader and writer of nbgrader's gradebook. Grading never touches a person's mark or comment.

It speaks SQL, because importing nbgrader takes longer than a whole `grader report`. nbgrader still makes the tables.
"""

import json
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from grader.course.store.assignment import CHECK_PREFIX, Assignment
from grader.course.store.edition import Edition
from grader.course.store.files import replacing
from grader.course.store.mark_log import MarkLog
from grader.course.store.records import Record

_HAND_INS = """submitted_notebook AS submitted
    JOIN notebook ON notebook.id = submitted.notebook_id
    JOIN submitted_assignment AS submission ON submission.id = submitted.assignment_id"""
_IS_QUESTION = "cell.name IN (:question, :prefix || :question)"
_NBGRADERS_COURSE = "default_course"
_PATIENCE = 20
# SQLAlchemy stores a length of time as the moment that long after this one.
_EPOCH = datetime(1970, 1, 1)


def _create(database: Path) -> None:
    # nbgrader loads jsonschema, which spends two seconds on this optional grammar of web addresses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from nbgrader.api import Base
    from nbgrader.dbutil import ALEMBIC_DIR
    from sqlalchemy import URL, create_engine

    # Left to itself, nbgrader asks an `alembic` on the PATH for the schema's version, and there may be none.
    with replacing(database) as draft:
        draft.unlink(missing_ok=True)
        engine = create_engine(URL.create("sqlite", database=str(draft)))
        with engine.begin() as connection:
            Base.metadata.create_all(connection)
            MigrationContext.configure(connection).stamp(ScriptDirectory(ALEMBIC_DIR), "head")
        engine.dispose()


def _stored(time: datetime | timedelta | None) -> str | None:
    moment = _EPOCH + time if isinstance(time, timedelta) else time
    return moment.isoformat(" ", "microseconds") if moment else None


class StoredMark(NamedTuple):
    grade_id: str
    comment_id: str
    automatic: float | None
    points: float | None
    comment: str
    # Whether it waits for a second look.
    stale: bool

    @classmethod
    def of(cls, row: sqlite3.Row) -> "StoredMark":
        points = row["manual_score"]
        stale = points is not None and bool(row["needs_manual_grade"])
        return cls(row["grade_id"], row["comment_id"], row["auto_score"], points, row["comment"] or "", stale)


class Gradebook:
    """Each method whose name begins with `save` is one transaction."""

    def __init__(self, database: Path) -> None:
        if not database.exists():
            _create(database)
        # Markers save while a grading run does, so each waits for the other's transaction.
        self._db = sqlite3.connect(database, timeout=_PATIENCE, isolation_level="IMMEDIATE")
        self._db.row_factory = sqlite3.Row
        self.log = MarkLog(self._db)

    def close(self) -> None:
        self._db.close()

    def lessons(self) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT name FROM notebook")}

    def handed_in(self) -> list[tuple[str, str]]:
        """Return the student and the lesson of each hand-in."""
        return sorted(map(tuple, self._db.execute(f"SELECT student_id, notebook.name FROM {_HAND_INS}")))

    def has(self, student: str, lesson: str) -> bool:
        query = f"SELECT 1 FROM {_HAND_INS} WHERE student_id = ? AND notebook.name = ?"
        return self._db.execute(query, (student, lesson)).fetchone() is not None

    def grades(self, lesson: str = "") -> Iterator[tuple[tuple[str, str], list[sqlite3.Row]]]:
        """Yield each hand-in's student and lesson, with a row for each cell that is worth points."""
        rows = self._grades("notebook.name = :lesson" if lesson else "1", lesson=lesson)
        return ((key, list(own)) for key, own in groupby(rows, key=lambda row: (row[0], row[1])))

    def _grades(self, where: str, **values: str) -> list[sqlite3.Row]:
        # Fetched at once, since nobody can save a mark while a query is open.
        return self._db.execute(
            f"""SELECT student_id, notebook.name, late_submission_penalty AS penalty, cell.name AS cell, max_score,
                auto_score, manual_score, extra_credit, needs_manual_grade, manual_comment AS comment,
                grade.id AS grade_id, comment.id AS comment_id
            FROM {_HAND_INS}
                JOIN grade ON grade.notebook_id = submitted.id
                JOIN base_cell AS cell ON cell.id = grade.cell_id
                JOIN grade_cells ON grade_cells.id = cell.id
                LEFT JOIN base_cell AS answer ON answer.notebook_id = cell.notebook_id AND answer.type = 'SolutionCell'
                    AND answer.name = replace(cell.name, :prefix, '')
                LEFT JOIN comment ON comment.cell_id = answer.id AND comment.notebook_id = submitted.id
            WHERE {where} ORDER BY student_id, notebook.name""",
            {"prefix": CHECK_PREFIX, **values},
        ).fetchall()

    def save_cells(self, lesson: str, released: Edition) -> None:
        """Do what nbgrader's SaveCells does, which refuses a lesson that has changed since it was handed in."""
        with self._db:
            self._row("course", {"id": _NBGRADERS_COURSE})
            assignment = self._row("assignment", {"name": lesson}, at_first={"course_id": _NBGRADERS_COURSE})
            kernel = {"kernelspec": json.dumps(released.notebook["metadata"]["kernelspec"])}
            notebook = self._row("notebook", {"name": lesson, "assignment_id": assignment}, kernel)
            query = "SELECT id FROM base_cell JOIN grade_cells USING (id) WHERE notebook_id = ?"
            retired = {key for (key,) in self._db.execute(query, (notebook,))}
            for label, role in released.roles.items():
                place, cell = {"name": label, "notebook_id": notebook}, released.cell(label)
                if role["grade"]:
                    retired.discard(key := self._row("base_cell", place | {"type": "GradeCell"}))
                    self._row("grade_cells", {"id": key}, {"max_score": role["points"], "cell_type": cell.kind})
                if role["solution"]:
                    self._row("solution_cells", {"id": self._row("base_cell", place | {"type": "SolutionCell"})})
                source = {"cell_type": cell.kind, "source": cell.source}
                self._row("source_cell", place, source | {"checksum": role["checksum"], "locked": role["locked"]})
            for key in retired:
                self._update("grade_cells", {"id": key}, {"max_score": 0})
                self._update("grade", {"cell_id": key}, {"auto_score": 0, "needs_manual_grade": False})

    def save_scores(self, assignment: Assignment, record: Record) -> None:
        """Write the automatic scores."""
        found = {score.name: score.found for score in record.scores}
        with self._db:
            query = "SELECT id, assignment_id FROM notebook WHERE name = ?"
            lesson, of_assignment = self._db.execute(query, (record.lesson,)).fetchone()
            owner = {"assignment_id": of_assignment, "student_id": self._row("student", {"id": record.student})}
            place = {"notebook_id": lesson, "assignment_id": self._row("submitted_assignment", owner)}
            first = {"flagged": False, "late_submission_penalty": 0}
            notebook = self._row("submitted_notebook", place, {"flagged": True} if record.failure else {}, first)
            cells = self._db.execute("SELECT id, name, type FROM base_cell WHERE notebook_id = ?", (lesson,))
            for cell, label, kind in cells.fetchall():
                name, place = label.removeprefix(CHECK_PREFIX), {"cell_id": cell, "notebook_id": notebook}
                if kind == "SolutionCell":
                    comment = "No response." if found.get(name) == "unanswered" else None
                    self._row("comment", place, {} if record.failure else {"auto_comment": comment})
                elif kind == "GradeCell":
                    grade = self._row("grade", place, at_first={"needs_manual_grade": True})
                    if not record.failure:
                        points = {"passed": assignment.points.get(name), "manual": None}.get(found.get(name, ""), 0)
                        self._save_score(grade, points, name in record.history.marks)

    def _save_score(self, grade: str, points: float | None, mark_is_stale: bool) -> None:
        [manual] = self._db.execute("SELECT manual_score FROM grade WHERE id = ?", (grade,)).fetchone()
        waiting = points is None if manual is None else mark_is_stale
        self._update("grade", {"id": grade}, {"auto_score": points, "needs_manual_grade": waiting})

    def flag(self, student: str, lesson: str) -> None:
        with self._db:
            own = f"SELECT submitted.id FROM {_HAND_INS} WHERE student_id = ? AND notebook.name = ?"
            self._db.execute(f"UPDATE submitted_notebook SET flagged = 1 WHERE id IN ({own})", (student, lesson))

    def marks(self, student: str, lesson: str) -> dict[str, tuple[float, bool]]:
        """Return a hand-in's manual marks, each with whether it waits for a second look."""
        rows = self._grades("student_id = :student AND notebook.name = :lesson", student=student, lesson=lesson)
        return {
            row["cell"].removeprefix(CHECK_PREFIX): (row["manual_score"], bool(row["needs_manual_grade"]))
            for row in rows
            if row["manual_score"] is not None
        }

    def stored_marks(self, lesson: str, question: str, student: str = "") -> dict[str, StoredMark]:
        """Return everybody's mark for one question, or one student's."""
        where = f"notebook.name = :lesson AND {_IS_QUESTION}{' AND student_id = :student' * bool(student)}"
        return {
            row[0]: StoredMark.of(row) for row in self._grades(where, lesson=lesson, question=question, student=student)
        }

    def worth(self, lesson: str, question: str) -> float:
        """Return a question's points as the lesson was last graded."""
        found = self._db.execute(
            f"""SELECT max_score FROM base_cell AS cell JOIN grade_cells USING (id)
                JOIN notebook ON notebook.id = cell.notebook_id WHERE notebook.name = :lesson AND {_IS_QUESTION}""",
            {"lesson": lesson, "question": question, "prefix": CHECK_PREFIX},
        ).fetchone()
        return float(found[0]) if found else 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other writers out, Formgrader too, between reading a mark and replacing it."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def put_mark(self, place: StoredMark, points: float | None, comment: str, stale: bool = False) -> None:
        """Set a manual mark, or with None take it away. Use it within a transaction."""
        waiting = place.automatic is None if points is None else stale
        self._update("grade", {"id": place.grade_id}, {"manual_score": points, "needs_manual_grade": waiting})
        self._update("comment", {"id": place.comment_id}, {"manual_comment": comment or None})

    def save_lateness(
        self,
        due: Mapping[str, datetime],
        hand_ins: Mapping[tuple[str, str], tuple[datetime | None, timedelta | None, float | None]],
    ) -> None:
        """Store the due dates, and the time, the extension and the penalty of each student's hand-in for a lesson."""
        with self._db:
            for name, stored in self._db.execute("SELECT name, duedate FROM assignment").fetchall():
                if stored != _stored(due.get(name)):
                    self._update("assignment", {"name": name}, {"duedate": _stored(due.get(name))})
            columns = "submission.id, submitted.id, timestamp, extension, late_submission_penalty"
            rows = self._db.execute(f"SELECT student_id, notebook.name, {columns} FROM {_HAND_INS}").fetchall()
            for student, lesson, submission, notebook, *stored in rows:
                if (student, lesson) in hand_ins:
                    arrived, extension, penalty = hand_ins[student, lesson]
                    times = {"timestamp": _stored(arrived), "extension": _stored(extension)}
                    if stored != [*times.values(), penalty]:
                        self._update("submitted_assignment", {"id": submission}, times)
                        self._update("submitted_notebook", {"id": notebook}, {"late_submission_penalty": penalty})

    def _row(
        self,
        table: str,
        key: dict[str, Any],
        values: dict[str, Any] | None = None,
        at_first: dict[str, Any] | None = None,
    ) -> str:
        """Find or add the row with this key, give it `values`, and return its id. A new one also gets `at_first`."""
        found = self._db.execute(f"SELECT id FROM {table} WHERE {_equal(key, ' AND ')}", key).fetchone()
        if found is None:
            new = {"id": uuid4().hex} | (at_first or {}) | (values or {}) | key
            self._db.execute(f"INSERT INTO {table} ({', '.join(new)}) VALUES (:{', :'.join(new)})", new)
            return str(new["id"])
        if values:
            self._update(table, key, values)
        return str(found[0])

    def _update(self, table: str, key: dict[str, Any], values: dict[str, Any]) -> None:
        self._db.execute(f"UPDATE {table} SET {_equal(values, ', ')} WHERE {_equal(key, ' AND ')}", key | values)


def _equal(columns: Mapping[str, Any], joint: str) -> str:
    return joint.join(f"{name} = :{name}" for name in columns)
