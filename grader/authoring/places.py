"""Pointing an author to the file and the line of a mistake in a lesson."""

import re
from pathlib import Path

from grader.errors import GraderError


class LessonError(GraderError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}, line {line}: {problem}")
        self.path, self.line, self.problem = path, line, problem


def read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise GraderError(f"{path} is missing, and a lesson needs it.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise LessonError(path, line, "this is not UTF-8. Save the file as UTF-8.") from None


def line_of(path: Path, pattern: str, start: int = 1) -> int:
    """Return the first line from `start` on in which a regular expression is found, or else `start`."""
    lines = enumerate(read_source(path).split("\n"), 1)
    return next((number for number, line in lines if number >= start and re.search(pattern, line)), start)


def line_of_exercise(checks: Path, name: str) -> int:
    return line_of(checks, rf"""["']{re.escape(name)}["']""", line_of(checks, r"^EXERCISES\b"))


def line_of_answer(source: Path, name: str) -> int:
    return line_of(source, rf"^((def|class) +{re.escape(name)}\b|{re.escape(name)} *=)")
