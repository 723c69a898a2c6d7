"""What nbgrader has no table for: rubrics, who gave each mark, and the rows given to assistants.

These tables lie in the gradebook's own file, so that a mark and its entry are saved together or not at all.
"""

import json
import sqlite3
from dataclasses import asdict, dataclass, field
from typing import Any

_TABLES = """
    CREATE TABLE IF NOT EXISTS grader_rubric (lesson, question, content, PRIMARY KEY (lesson, question));
    CREATE TABLE IF NOT EXISTS grader_mark (id INTEGER PRIMARY KEY, lesson, question, student, content);
    CREATE INDEX IF NOT EXISTS grader_mark_place ON grader_mark (lesson, question, student);
    CREATE TABLE IF NOT EXISTS grader_shared (key PRIMARY KEY, content);
"""


@dataclass(frozen=True)
class Entry:
    """One mark as it was given. It is never removed."""

    student: str
    # The digest of the answer, and the language of the student's notebook.
    answer: str
    language: str
    points: float | None
    items: list[str]
    # The words of those items, and the marker's own.
    listed: str
    comment: str
    by: str
    # In ISO form.
    when: str
    by_rule: bool
    # The entries of one action are undone together, back to the points, comment and flag that the gradebook had.
    action: str
    before: tuple[float | None, str, bool]
    # Where `by` has only confirmed or scaled a mark: who gave it.
    first_by: str = ""
    # "undone", or "stays" if it could not be.
    fate: str = ""
    id: int = field(default=0, compare=False)


class MarkLog:
    """It commits nothing: use it within `Gradebook.transaction`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        database.executescript(_TABLES)

    def entries(self, lesson: str, question: str, student: str = "") -> list[Entry]:
        """Return a question's entries, or one student's, the oldest first."""
        query = (
            f"SELECT id, content FROM grader_mark WHERE lesson = ? AND question = ?{' AND student = ?' * bool(student)}"
        )
        rows = self._db.execute(f"{query} ORDER BY id", (lesson, question, *filter(None, [student])))
        return [Entry(**json.loads(content) | {"id": key}) for key, content in rows]

    def keep(self, lesson: str, question: str, entry: Entry) -> None:
        """Add an entry, or rewrite the one with its id."""
        row = entry.id or None, lesson, question, entry.student, json.dumps(asdict(entry))
        self._db.execute("INSERT OR REPLACE INTO grader_mark VALUES (?, ?, ?, ?, ?)", row)

    def rubric(self, lesson: str, question: str) -> dict[str, Any] | None:
        return self._one("SELECT content FROM grader_rubric WHERE lesson = ? AND question = ?", lesson, question)

    def keep_rubric(self, lesson: str, question: str, rubric: dict[str, Any]) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO grader_rubric VALUES (?, ?, ?)", (lesson, question, json.dumps(rubric))
        )

    def shared(self, key: str) -> dict[str, Any] | None:
        return self._one("SELECT content FROM grader_shared WHERE key = ?", key)

    def keep_shared(self, key: str, row: dict[str, Any]) -> None:
        self._db.execute("INSERT OR REPLACE INTO grader_shared VALUES (?, ?)", (key, json.dumps(row)))

    def _one(self, query: str, *values: str) -> dict[str, Any] | None:
        found = self._db.execute(query, values).fetchone()
        return dict(json.loads(found[0])) if found else None
