"""A share of the written answers as a spreadsheet, and as a page to read beside it."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from grader.course.marking.answers import Answer, Question, Share, read_question, together
from grader.course.marking.work import addresses, hand_in_of
from grader.course.marking.written_view import lesson_texts
from grader.course.reports.publish import refresh
from grader.course.store.files import replacing, write_file, write_table
from grader.course.store.folder import Course
from grader.course.templating import render
from grader.errors import GraderError

KEY, NUMBER, ITEMS, POINTS, COMMENT = "Key", "No.", "Items", "Points", "Comment"
# Each column, with its width.
_COLUMNS = {
    "Question": 24,
    NUMBER: 6,
    "Students": 12,
    "Answer": 90,
    ITEMS: 9,
    POINTS: 8,
    "Out of": 7,
    COMMENT: 45,
    KEY: 14,
}
_HOW = (
    f"For each answer, fill in {ITEMS} with the numbers of its rubric items, such as 2 4, or else {POINTS}. "
    f"{COMMENT} is for the student. You may sort the rows and leave some empty, but keep {KEY} as it is."
)


@dataclass(frozen=True)
class Selection:
    # Empty for all.
    lessons: Sequence[str]
    question: str
    share: Share
    with_marked: bool = False


@dataclass(frozen=True)
class SharedRow:
    """What the course keeps of a row, so that the sheet itself need name no student."""

    lesson: str
    question: str
    worth: float
    seen: dict[str, str]
    # The ids of the items by their numbers, and the three cells to fill in as they went out.
    keys: dict[str, str]
    items: str
    points: float | None
    comment: str


@dataclass(frozen=True)
class _Row:
    key: str
    shared: SharedRow
    alike: list[Answer]
    text: str
    pictures: list[str]

    @property
    def answer(self) -> Answer:
        return self.alike[0]


@dataclass(frozen=True)
class _Part:
    question: Question
    texts: dict[str, str]
    rows: list[_Row]


def export_sheet(course: Course, out: Path, selection: Selection, names: bool = False) -> list[str]:
    """Write both files, and return what to tell the instructor."""
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise GraderError(f"{out} must end in .xlsx or .csv.")
    page = out.with_name(f"{out.name}.html")
    if out.exists():
        raise GraderError(f"{out} exists, and may hold somebody's marks: choose another name.")
    parts = [part for part in _parts(course, selection) if part.rows]
    if not (rows := [row for part in parts for row in part.rows]):
        raise GraderError(
            "No answer in this selection waits for a mark. With --marked, the marked ones are written too."
        )
    with course.marking() as gradebook:
        for row in rows:
            gradebook.log.keep_shared(row.key, asdict(row.shared))
    table = [_cells(row, names) for row in rows]
    if out.suffix.lower() == ".csv":
        write_table(out, list(_COLUMNS), table, mark=True)
    else:
        _write_workbook(out, table, parts)
    write_file(page, render("marking/sheet.html", language="en", name=out.name, how=_HOW, parts=parts))
    students = {answer.record.student for row in rows for answer in row.alike}
    return [
        f"Wrote {out}. Answers to mark: {len(rows)}, from {len(students)} students.",
        f"Send it with {page}, which has the rubric, the model answers, and the answers' formulas and pictures.",
        f"When it comes back: grader import-marks {out.name} --by NAME",
    ]


def _parts(course: Course, selection: Selection) -> list[_Part]:
    results = refresh(course)
    lessons = [lesson for lesson in results.lessons if lesson in (selection.lessons or results.lessons)]
    asked = [(lesson, name) for lesson in lessons for name in course.assignments[lesson].written]
    if not (chosen := [place for place in asked if selection.question in ("", place[1])]):
        known = f" There are: {', '.join(name for _, name in asked)}." * bool(asked)
        raise GraderError(f"These lessons have no graded written question{f' {selection.question}'.rstrip()}.{known}")
    parts = []
    for place in chosen:
        question = read_question(results, *place)
        wanted = (a for a in question.answers if a.waits or (selection.with_marked and a.mark.points is not None))
        groups = together(filter(selection.share.has, wanted))
        parts.append(_Part(question, lesson_texts(course, *place), [_row(course, question, alike) for alike in groups]))
    return parts


def _row(course: Course, question: Question, alike: list[Answer]) -> _Row:
    answer, keys = alike[0], {key: item.id for key, item in question.rubric.keys().items()}
    text, pictures, given = answer.score.message, [], answer.mark.choice
    if answer.has_pictures or not text:
        hand_in = hand_in_of(course, answer.record)
        text, pictures = text or hand_in.stray_text, addresses(hand_in.pictures_with(question.name))
    items = " ".join(key for key, item in keys.items() if item in given.items)
    cells = ("", None, "") if answer.mark.stale else (items, given.points, given.comment)
    seen = {each.record.student: each.version for each in alike}
    shared = SharedRow(question.lesson, question.name, question.rubric.worth, seen, keys, *cells)
    # It begins with a letter, so that no spreadsheet takes it for a number.
    return _Row(f"k{secrets.token_hex(6)}", shared, alike, text, pictures)


def _cells(row: _Row, names: bool) -> list[object]:
    shared, whose = row.shared, "; ".join(answer.name for answer in row.alike) if names else len(row.alike)
    text = row.text + "\n[It has pictures: see the page that came with this sheet.]" * bool(row.pictures)
    marking = shared.items, shared.points, shared.worth, shared.comment
    return [shared.question, row.answer.number, whose, text, *marking, row.key]


def _write_workbook(out: Path, table: list[list[object]], parts: list[_Part]) -> None:
    try:
        from grader.course.marking.workbook import write_workbook
    except ImportError:
        raise GraderError(f'To write {out}, install "transformer-workbook[instructor]". Or name a .csv file.') from None
    rubric: list[list[object]] = [
        [part.question.name, key, item.points, item.words]
        for part in parts
        for key, item in part.question.rubric.keys().items()
    ]
    headings = {"Question": 24, "Item": 6, "Worth": 7, "The student reads": 100}
    with replacing(out) as draft:
        write_workbook(draft, {"Answers": (_COLUMNS, table), "Rubric": (headings, [*rubric, ["", "", "", _HOW]])})
