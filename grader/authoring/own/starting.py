"""The first files of an instructor's lesson: a small example, or a copy of a built-in lesson."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template

from grader.authoring.own.names import ADAPTED, refuse_lesson_name, taken_names
from grader.catalogue import Lesson
from grader.catalogue.checks_file import checks_files
from grader.catalogue.contents import select_lessons
from grader.catalogue.lesson import CHECKS, SOURCE, VARIANTS
from grader.catalogue.loader import built_in_names
from grader.course.store.folder import Course
from grader.course.store.own_lessons import DRAFTS, drafts
from grader.errors import GraderError

_EXAMPLE = Path(__file__).parent / "example"
_ADAPTED_NOTE = """This file makes the lesson in this folder take the place of the built-in one.
To go back to the built-in lesson, remove this folder and the one of the same name in built/.
"""


class _Example(Template):
    # The usual $ starts a formula here.
    delimiter = "@"


def new_lesson(course: Course, name: str) -> Lesson:
    others = drafts(course.root)
    refuse_lesson_name(name, [*course.catalogue.lessons, *(draft.name for draft in others)])
    # A second lesson from the same example must not clash with the first.
    texts = [draft.source.read_text(encoding="utf-8", errors="replace") for draft in others if draft.source.is_file()]
    taken = {*taken_names(course.catalogue, name), *re.findall(r"\w+", " ".join(texts))}
    names = {"exercise": "mean_squared_error", "question": "why_square"}
    values = {key: f"{usual}_{name[:2]}" if usual in taken else usual for key, usual in names.items()}
    values |= {"number": name[:2], "title": name[3:].replace("_", " ").capitalize()}
    files = {file: (_EXAMPLE / f"{file}.txt").read_text(encoding="utf-8") for file in (SOURCE, CHECKS, VARIANTS)}
    return _write(course, name, {file: _Example(text).substitute(values).encode() for file, text in files.items()})


def copy_lesson(course: Course, chosen: str) -> Lesson:
    names = select_lessons(chosen, built_in_names())
    if len(names) != 1:
        raise GraderError("Name one lesson to copy.")
    lesson = Lesson.built_in(names[0])
    paths = {SOURCE: lesson.source, CHECKS: lesson.checks, VARIANTS: lesson.variants}
    paths |= {helper.name: helper for helper in checks_files(lesson.checks)[1:]}
    files = {file: path.read_bytes() for file, path in paths.items()}
    return _write(course, lesson.name, files | {ADAPTED: _ADAPTED_NOTE.encode()})


def _write(course: Course, name: str, files: Mapping[str, bytes]) -> Lesson:
    folder = course.root / DRAFTS / name
    if folder.exists():
        raise GraderError(f"{folder} exists already, and is left as it is.")
    unfinished = folder.with_name(f".{name}.partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    for file, data in files.items():
        (unfinished / file).write_bytes(data)
    return Lesson.in_folder(unfinished.rename(folder))
