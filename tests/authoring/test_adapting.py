"""A course's own version of a built-in lesson."""

import shutil

import pytest

from grader.authoring.own.starting import copy_lesson
from grader.authoring.own.trying_checks import load_checks_of
from grader.authoring.samples import filled_in, right_answers, save
from grader.course import commands
from grader.course.store.folder import Course
from grader.errors import GraderError
from tests.support import CATALOGUE, NORM, build, edit, grade, hand_in, points, run, statuses


def test_every_built_in_lesson_can_be_copied_with_its_helpers(course):
    for name, lesson in CATALOGUE.lessons.items():
        load_checks_of(copy := copy_lesson(Course(course), name))
        assert list(copy.exercises) == list(lesson.outline.exercises)
    with pytest.raises(GraderError, match="exists already"):
        copy_lesson(Course(course), "7")


def test_the_adapted_lesson_takes_the_place_of_the_built_in_one(course, tmp_path):
    copy = copy_lesson(Course(course), "7")
    copy.variants.unlink()
    edit(copy.source, "/ np.sqrt(variance + eps) + beta", "/ np.sqrt(variance + eps) - beta")
    build(course)
    adapted = Course(course).catalogue.lessons[NORM]
    hand_in(course, "old")
    new = save(filled_in(adapted, right_answers(adapted)), course.parent / "in" / "new" / f"{NORM}.ipynb")
    grade(course)
    assert points(course, "new") == 5 and statuses(course, "old")["layer_norm_numpy"] == "failed"

    commands.handout(folder := tmp_path / "week", "7", course=course)
    assert run("grader", "check", new, cwd=folder, env={"PYTHONPATH": str(folder)}, check=False).returncode == 0
    for place in ("lessons", "built"):
        shutil.rmtree(course / place / NORM)
    commands.handout(folder, "7", course=course)
    assert not [path for path in (folder / "grader" / "_own").rglob("*") if path.is_file() and path.suffix != ".pyc"]


def test_an_adaptation_that_would_fail_right_answers_in_later_lessons_is_refused(course):
    copy = copy_lesson(Course(course), "7")
    copy.variants.unlink()
    edit(copy.source, "correction=0", "correction=1")
    with pytest.raises(GraderError, match=r"lesson.py, line \d+: PostLNBlock in 08_\w+ builds on LayerNorm"):
        build(course)
    edit(copy.source, "LayerNorm", "Norm")
    edit(copy.checks, '"LayerNorm"', '"Norm"')
    with pytest.raises(GraderError, match="08_transformer_block uses LayerNorm, so it has to stay"):
        build(course)
    assert Course(course).catalogue.lessons[NORM].folder is None
