"""The columns of Moodle's offline grading worksheet, whose headings are in the teacher's language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from grader.course.lms.numbers import read_number


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_IDENTIFIER = re.compile(r"\D{2,40}?(\d+)")
_MAXIMUM = _words("maximum grade|bestwertung|note maximale|calificación máxima|最大評点")
_STATUS = _words("status|statut|estado|ステータス")
_LATE = _words(r"\blate\b|zu spät|verspätet|retard|tarde|retraso|después|遅")
_EXTENDED = _words("extension|verlänger|prolong|prórroga|extensión|延長")
_SUBMITTED = _words(r".*[(（]\s*(submission|abgabe|travail remis|entrega|envío|提出).*")
_COMMENTS = _words("feedback.*(comment|kommentar).*|coment.*retroaliment.*|フィードバックコメント")


@dataclass(frozen=True)
class Worksheet:
    """The places of its columns."""

    identifier: int
    grade: int
    maximum: int
    status: int | None
    submitted: int | None
    comments: int | None

    @classmethod
    def of(cls, header: Sequence[str], rows: Sequence[Sequence[str]]) -> "Worksheet | None":
        """Return None for any other table."""

        def headed(words: re.Pattern[str]) -> int | None:
            return next((place for place, heading in enumerate(header) if words.fullmatch(heading[:100])), None)

        identifier = headed(_words("identifier")) or 0
        students = [row for row in rows if len(row) > identifier and _IDENTIFIER.fullmatch(row[identifier])]
        if len(header) < 3 or 2 * len(students) < len(rows) or not students:
            return None
        if not (maximum := headed(_MAXIMUM) or _maximum_by_content(header, students)):
            return None
        # In any language, "Last modified (submission)" is the first heading with brackets after the grades.
        bracketed = [place for place in range(maximum, len(header)) if re.search("[(（]", header[place])]
        submitted = headed(_SUBMITTED) or (bracketed[0] if len(bracketed) > 1 else None)
        comments = headed(_COMMENTS) or _comments_by_word(header, maximum)
        return cls(identifier, headed(_words("grade")) or maximum - 1, maximum, headed(_STATUS), submitted, comments)

    def facts(self, row: Sequence[str]) -> dict[str, Any]:
        """Return what a row says about its person's hand-in."""
        time = "" if self.submitted is None else row[self.submitted]
        status = "" if self.status is None else row[self.status]
        number = _IDENTIFIER.fullmatch(row[self.identifier])
        return {
            "participant": number[1] if number else "",
            "handed_in": time.strip("-"),
            "late": bool(_LATE.search(status)),
            "extended": bool(_EXTENDED.search(status)),
        }


def _maximum_by_content(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int | None:
    """Find the last column that has one number all the way down, with grades before it."""
    for place in range(min(len(header), *map(len, rows)) - 1, 2, -1):
        maxima = {row[place] for row in rows}
        if len(maxima) == 1 and re.search(r"[.,]\d", text := maxima.pop()) and read_number(text, "."):
            grades = {row[place - 1] for row in rows} - {"", "-"}
            if all(read_number(grade, ".") is not None for grade in grades):
                return place
    return None


def _comments_by_word(header: Sequence[str], maximum: int) -> int | None:
    word = _words("feedback|comment|kommentar|コメント|フィードバック|retroaliment")
    return next((place for place in range(len(header) - 1, maximum, -1) if word.search(header[place])), None)
