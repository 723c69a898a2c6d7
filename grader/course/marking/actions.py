"""What the pages can ask the server to do. Each action takes what a page sent, and returns its reply."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from grader.course.marking import rubric_edits
from grader.course.marking.answers import Refused, read_question, require_question
from grader.course.marking.giving import Desk, Seen, desk, marker_name, read_points
from grader.course.marking.pages import find_record
from grader.course.marking.written_view import more_of_answer, question_view
from grader.course.reports.publish import look
from grader.course.store.folder import Course
from grader.course.store.marks import Choice

Reply = dict[str, Any]
_Value = TypeVar("_Value")
# A page says every few seconds which answer it shows.
_PRESENT_SECONDS = 12


class Presence:
    """Which answer each open page shows, so that two markers are not led to the same one."""

    def __init__(self) -> None:
        self._pages: dict[str, tuple[float, tuple[str, str], str, str]] = {}

    def others(self, page: str, place: tuple[str, str], marker: str, student: str) -> list[dict[str, str]]:
        now = time.monotonic()
        self._pages = {key: it for key, it in list(self._pages.items()) if now - it[0] < _PRESENT_SECONDS}
        self._pages[page] = now, place, marker, student
        here = (it for it in list(self._pages.values()) if it[1] == place and it[2] != marker)
        return [{"marker": name, "student": shown} for _, _, name, shown in here]


@dataclass(frozen=True)
class Request:
    course: Course
    marker: str
    sent: dict[str, Any]
    presence: Presence

    def text(self, name: str) -> str:
        return self._typed(name, str, "")

    def texts(self, name: str) -> list[str]:
        return self._all_text(name, self._typed(name, list, []))

    @property
    def seen(self) -> Seen:
        seen = self._typed("seen", dict, {})
        self._all_text("seen", list(seen.values()))
        return seen

    @property
    def place(self) -> tuple[str, str]:
        require_question(self.course, lesson := self.text("lesson"), question := self.text("question") or "?")
        return lesson, question

    def desk(self) -> AbstractContextManager[Desk]:
        return desk(self.course, *self.place, self.marker)

    def _typed(self, name: str, kind: type[_Value], usual: _Value) -> _Value:
        if not isinstance(value := self.sent.get(name, usual), kind):
            raise Refused(f"The page sent a wrong {name}: reload it.")
        return value

    def _all_text(self, name: str, values: list[Any]) -> list[str]:
        if not all(isinstance(value, str) for value in values):
            raise Refused(f"The page sent a wrong {name}: reload it.")
        return values


def question(request: Request) -> Reply:
    """Return the answers and marks, unless the course is as it was at the page's `stamp`."""
    course, (lesson, name) = request.course, request.place
    others = request.presence.others(request.text("page"), (lesson, name), request.marker, request.text("student"))
    if (stamp := _stamp(course)) == request.text("stamp"):
        return {"others": others}
    found = read_question(look(course, lesson), lesson, name)
    return {"others": others, "stamp": stamp, **question_view(course, found, set(request.texts("known")))}


def _stamp(course: Course) -> str:
    """Records and decisions are replaced whole, which changes the time of their folders."""
    paths = (course.database, course.root, *course.root.glob("results/*"))
    return str(hash(tuple(path.stat().st_mtime_ns for path in paths)))


def more(request: Request) -> Reply:
    lesson, name = request.place
    return more_of_answer(request.course, find_record(request.course, request.text("student"), lesson), name)


def mark(request: Request) -> Reply:
    choice = Choice(tuple(request.texts("items")), read_points(request.text("points")), request.text("comment"))
    with request.desk() as at:
        at.give(request.seen, choice)
        return {"versions": {student: at.version(student) for student in request.seen}}


def keep(request: Request) -> Reply:
    with request.desk() as at:
        at.keep(request.seen)
    return {}


def undo(request: Request) -> Reply:
    with request.desk() as at:
        if not (action := at.marks.last_action(at.by)):
            return {"undone": [], "kept": []}
        undone, kept = at.marks.undo(action, lambda student: at.course.record(student, at.lesson))
        return {"undone": undone, "kept": kept}


def save_item(request: Request) -> Reply:
    given = request.text("item"), request.text("version"), read_points(request.text("points")), request.text("words")
    with request.desk() as at:
        return {"version": rubric_edits.item_version(rubric_edits.save_item(at, *given))}


def remove_item(request: Request) -> Reply:
    with request.desk() as at:
        rubric_edits.remove_item(at, request.text("item"), request.text("version"))
    return {}


def rescale(request: Request) -> Reply:
    with request.desk() as at:
        return {"count": rubric_edits.rescale(at)}


def save_rule(request: Request) -> Reply:
    points, words, later = read_points(request.text("points")), request.text("words"), bool(request.text("later"))
    rule = rubric_edits.Rule(request.text("mistake"), request.text("version"), points, words, later)
    with request.desk() as at:
        rubric_edits.save_rule(at, rule, request.seen, set(request.texts("chosen")))
    return {}


def remove_rule(request: Request) -> Reply:
    with request.desk() as at:
        rubric_edits.remove_rule(at, request.text("mistake"), request.text("version"))
    return {}


def settle(request: Request) -> Reply:
    way, doubts = request.text("way"), request.texts("doubts")
    values = [line.strip() for line in request.text("value").splitlines() if line.strip()]
    if way in ("accept", "nobody", "undo"):
        options = [f"--{way}"]
    elif way in ("student", "file", "time", "points") and values:
        options = [f"--{way}={value}" for value in values]
    else:
        raise Refused("Fill in the box beside that button first.")
    run_grader(request.course, "settle", f"--by={marker_name(request.marker)}", *options, "--", *doubts)
    return {}


def run_grader(course: Course, command: str, *arguments: str) -> None:
    """Run a command in a process of its own. It may wait for a grading run, or load torch, while marking goes on."""
    if any("\0" in argument for argument in arguments):
        raise Refused("That text has a character that cannot be stored.")
    line = [sys.executable, "-P", "-m", "grader", command, f"--course={course.root}", *arguments]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(line, capture_output=True, encoding="utf-8", errors="replace", env=environment)
    if done.returncode:
        raise Refused(done.stderr.rpartition("Error: ")[2].strip()[-1000:] or f"`grader {command}` was stopped.")


READING: dict[str, Callable[[Request], Reply]] = {action.__name__: action for action in (question, more)}
_CHANGES = mark, keep, undo, save_item, remove_item, rescale, save_rule, remove_rule, settle
WRITING: dict[str, Callable[[Request], Reply]] = {action.__name__: action for action in _CHANGES}
