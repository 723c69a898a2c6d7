"""`grader build`: each lesson is made and proved in a temporary course, and only then replaces the one in use."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch

from grader.authoring import references
from grader.authoring.build import update_notebooks, update_outline
from grader.authoring.own.names import is_adapted, refuse_clashes, refuse_lesson_name
from grader.authoring.own.proving import prove_later_lessons, prove_lesson
from grader.authoring.own.trying_checks import blaming, load_checks_of, try_solution
from grader.authoring.places import LessonError, line_of, read_source
from grader.catalogue import Lesson
from grader.catalogue.checks_file import digest_of
from grader.catalogue.contents import select_lessons
from grader.catalogue.loader import IN_COURSE, built_in_names
from grader.checking.observe.in_process import time_limit
from grader.course.store.folder import Course
from grader.course.store.own_lessons import DRAFTS, drafts, edited_since_built, note_origin, written_files
from grader.course.store.syncing import sync_all
from grader.errors import GraderError
from grader.isolation.observer import IsolatedObserver
from grader.isolation.worker import Setup, Worker
from grader.language import ENGLISH
from grader.scratch import scratch_folder

# For all the variants of one exercise together, one of which may never end.
_SECONDS_FOR_REFERENCES = 300
_WITHOUT_CACHES = shutil.ignore_patterns("__pycache__")


def build_lessons(course: Course, chosen: str, force: bool) -> Iterator[str]:
    """Build the lessons that have changed, and yield what to tell their author."""
    torch.set_num_threads(1)
    with course.locked(), Worker(Setup(private=(course.root,))) as worker:
        built = []
        for draft in _chosen_drafts(course, chosen):
            if force or _needs_building(course, draft.name):
                yield f"Building {draft.name}..."
                yield from _build(course, draft, IsolatedObserver(worker))
                course.forget_lessons()
                built.append(draft.name)
                yield f"  The students' notebook: {course.catalogue.notebooks(ENGLISH)[draft.name]}"
            else:
                yield f"{draft.name} is up to date."
        with course.opened() as gradebook:
            sync_all(course, gradebook)
            graded = sorted({lesson for _student, lesson in gradebook.handed_in() if lesson in built})
    yield from (f"check: {name} cannot be used: {why}." for name, why in course.catalogue.left_out.items())
    yield from (f"{name} has hand-ins: run `grader regrade`, and hand the lesson out again." for name in graded)


def _chosen_drafts(course: Course, chosen: str) -> list[Lesson]:
    found = drafts(course.root)
    if not found:
        raise GraderError(f"{course.root / DRAFTS} holds no lesson. Start one with `grader new 50_mine`.")
    names = select_lessons(chosen, [draft.name for draft in found if draft.name[:2].isdecimal()])
    wanted = [draft for draft in found if draft.name in names or not chosen]
    for draft in (draft for draft in wanted if not is_adapted(draft)):
        refuse_lesson_name(draft.name, [*course.catalogue.lessons, *(other.name for other in found)])
    return wanted


def _needs_building(course: Course, name: str) -> bool:
    lesson = course.catalogue.lessons.get(name)
    return lesson is None or lesson.folder is None or name in edited_since_built(course.root)


def _build(course: Course, draft: Lesson, observer: IsolatedObserver) -> list[str]:
    assert draft.folder
    for path in (draft.source, draft.checks):
        read_source(path)
    with scratch_folder() as temporary:
        trial_course, in_use = Path(temporary).resolve(), course.root / IN_COURSE
        folder = trial_course / IN_COURSE / draft.name
        for other in (path for path in in_use.glob("[0-9][0-9]_*") if path.name != draft.name):
            shutil.copytree(other, folder.with_name(other.name), ignore=_WITHOUT_CACHES)
        lesson = Lesson.in_folder(folder)
        for made in (lesson.notebooks, lesson.solutions, lesson.references):
            made.mkdir(parents=True)
        for path in written_files(draft):
            shutil.copyfile(path, folder / path.name)
        try:
            lines = _make(course, trial_course, lesson, observer)
        except LessonError as error:
            raise LessonError(draft.folder / error.path.name, error.line, error.problem) from None
        _put_in_place(folder, in_use / draft.name)
    return lines


def _make(course: Course, trial_course: Path, lesson: Lesson, observer: IsolatedObserver) -> list[str]:
    load_checks_of(lesson)
    catalogue, _ = update_outline(course.catalogue, lesson, write=True)
    lesson = catalogue.lessons[lesson.name]
    refuse_clashes(course.catalogue, lesson)
    _refuse_another_number(lesson)
    for name in lesson.outline.exercises:
        try_solution(catalogue, name)
        with blaming(lesson, name), time_limit(_SECONDS_FOR_REFERENCES):
            lesson.reference_path(name).write_bytes(references.generate(catalogue, name))
    if lesson.name in built_in_names():
        prove_later_lessons(catalogue, lesson)
    list(update_notebooks(lesson, write=True, course=trial_course))
    lines = prove_lesson(catalogue, lesson, observer, course.secret)
    note_origin(catalogue, lesson, digest_of(written_files(lesson)))
    return lines


def _refuse_another_number(lesson: Lesson) -> None:
    """A hand-in that has lost its metadata is known by the number in its title."""
    title = re.search(r"^# # (\d\d) · ", read_source(lesson.source), re.MULTILINE)
    if title and title[1] != lesson.name[:2]:
        problem = f"the title has the number {title[1]}, and the lesson is {lesson.name}."
        raise LessonError(lesson.source, line_of(lesson.source, title[0]), problem)


def _put_in_place(made: Path, place: Path) -> None:
    new, old = (place.with_name(f".{place.name}.{state}") for state in ("partial", "old"))
    for left_over in (new, old):
        shutil.rmtree(left_over, ignore_errors=True)
    shutil.copytree(made, new, ignore=_WITHOUT_CACHES)
    if place.exists():
        place.rename(old)
    new.rename(place)
    shutil.rmtree(old, ignore_errors=True)
