"""The loader's rules, and what a lesson's fingerprint follows."""

import shutil
from dataclasses import replace

import pytest

from grader.catalogue import Lesson, Listing, Outline
from grader.catalogue.fingerprint import fingerprint
from grader.catalogue.loader import load
from grader.course.store.own_lessons import catalogue_of, note_origin
from grader.errors import GraderError
from tests.support import CATALOGUE, NORM


def built(course, name, **exercises):
    lesson = Lesson.in_folder(course / "built" / name)
    lesson.references.mkdir(parents=True, exist_ok=True)
    lesson.outline_path.write_text(Outline(exercises).text(), encoding="utf-8")
    return lesson.with_stored_outline()


def test_after_an_upgrade_that_brings_a_clash_the_instructors_lesson_stays(tmp_path):
    built(tmp_path, "50_mine", RMSNorm=Listing(1, [], "code"))
    catalogue = load(tmp_path)
    assert catalogue.homes["RMSNorm"].name == "50_mine" and NORM in catalogue.lessons
    users = {home.name for name, home in CATALOGUE.homes.items() if "RMSNorm" in CATALOGUE.beneath(name)}
    assert "15_pretrained" in users and set(catalogue.left_out) >= {"14_modern_parts", *users}
    assert min(catalogue.left_out) == "14_modern_parts" and "16_tokenizer" in catalogue.lessons
    assert "50_mine has the name RMSNorm" in catalogue.left_out["14_modern_parts"]


def test_a_lesson_waits_for_a_build_when_an_own_solution_beneath_it_has_changed(tmp_path):
    built(tmp_path, "50_first", part=Listing(1, [], "old"))
    second = built(tmp_path, "51_second", whole=Listing(1, ["part", "softmax"], "code"))
    note_origin(load(tmp_path), second, "source")
    assert catalogue_of(tmp_path).left_out == {}
    built(tmp_path, "50_first", part=Listing(1, [], "new"))
    assert catalogue_of(tmp_path).left_out == {"51_second": "it builds on part, which has changed: run `grader build`"}


def test_a_damaged_outline_is_named(tmp_path):
    built(tmp_path, "50_mine").outline_path.write_text("[]")
    with pytest.raises(GraderError, match="50_mine.json is damaged"):
        load(tmp_path)


def changed_by(lesson):
    other = CATALOGUE.with_lesson(lesson)
    return [name[:2] for name in CATALOGUE.lessons if fingerprint(other, name) != fingerprint(CATALOGUE, name)]


@pytest.mark.parametrize(
    "place, file",
    [("source", ""), ("checks", ""), ("references", "LayerNorm.safetensors"), ("notebooks", f"ja/{NORM}.ipynb")],
)
def test_a_change_to_a_lessons_file_changes_its_fingerprint_alone(tmp_path, place, file):
    path = getattr(CATALOGUE.lessons[NORM], place)
    copy = shutil.copytree(path if file else path.parent, tmp_path / "copy") / ("" if file else path.name)
    lesson = replace(CATALOGUE.lessons[NORM], **{place: copy})
    assert changed_by(lesson) == []
    (copy / file).write_bytes((copy / file).read_bytes() + b"\n")
    assert changed_by(lesson) == ["07"]


def test_a_changed_solution_also_changes_the_lessons_whose_solutions_call_it():
    lesson = CATALOGUE.lessons[NORM]
    exercises = lesson.outline.exercises | {"LayerNorm": replace(CATALOGUE.listing("LayerNorm"), code="another")}
    changed = changed_by(replace(lesson, outline=Outline(exercises)))
    assert [number for number in changed if number <= "16"] == ["07", "08", "09", "10", "12", "15"]
