"""Bulk downloads and archives, from their bytes to a student and a lesson."""

import io
import json
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.authoring.samples import save
from grader.course.intake import walk as walking
from grader.course.intake.choose import choose
from grader.course.intake.students import owners
from grader.course.store.assignment import Assignment
from grader.errors import GraderError
from tests.support import CATALOGUE, LESSONS, NORM, filled_in, solved, wrong_answer

ASSIGNMENTS = [Assignment(name, lesson) for name, lesson in CATALOGUE.lessons.items()]
FILE = f"{NORM}.ipynb"
RIGHT, OTHER = json.dumps(solved()), json.dumps(solved(LayerNorm=wrong_answer("LayerNorm")))


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def take_in(folder, given, encoding=None):
    if isinstance(given, bytes):
        (folder / "download.zip").write_bytes(given)
        given = folder / "download.zip"
    (folder / "unpacked").mkdir(exist_ok=True)
    return choose(walking.walk(given, folder / "unpacked", folder / "course", encoding), given, ASSIGNMENTS)


def counted(entries):
    return {entry.student: entry.file.parts[-1] for entry in entries if entry.outcome == "pending"}


@pytest.mark.parametrize("wrapper", ["", "submissions/"])
@pytest.mark.parametrize(
    "names, students",
    [
        (
            ["doejane_101_9001_hw.ipynb", "lee_LATE_102_9002_my_hw_2.ipynb", "lee_103_9003_a.ipynb"],
            ["doejane_101", "lee_102", "lee_103"],
        ),
        (["anon_7xQ2a_9001_hw.ipynb", "LATE_anon_Zk3_9002_hw.ipynb"], ["anon_7xQ2a", "anon_Zk3"]),
        (
            ["Ana María_55_assignsubmission_file_/hw.ipynb", "山田 太郎_56_assignsubmission_file/x/hw.ipynb"],
            ["Ana María", "山田 太郎"],
        ),
        (
            ["Bo Li_55_assignsubmission_file_hw.ipynb", "Bo Li_56_assignsubmission_file_hw.ipynb"],
            ["Bo Li (55)", "Bo Li (56)"],
        ),
        (
            ["HW_7_jane_doe_attempt_2026-10-01-15-30-10_a.ipynb", "HW_7_john_doe_attempt_2026-10-01-16-00-00_a.ipynb"],
            ["jane_doe", "john_doe"],
        ),
        (["alice/hw_04_2026_final.ipynb", f"bob/{FILE}"], ["alice", "bob"]),
    ],
)
def test_bulk_downloads(tmp_path, wrapper, names, students):
    entries = {wrapper + name: RIGHT for name in names} | {"__MACOSX/._x.ipynb": "x", f"{wrapper}.DS_Store": "x"}
    found = take_in(tmp_path, zipped(entries))
    assert list(counted(found)) == students and len(found) == len(students)


def test_blackboards_later_attempt_counts_and_its_receipt_names_the_student(tmp_path):
    first, second = "HW_7_j_doe_attempt_2026-10-01-15-30-10", "HW_7_j_doe_attempt_2026-10-01-15-30-11"
    entries = {f"{second}_a.ipynb": OTHER, f"{first}_b.ipynb": RIGHT, f"{first}.txt": "Name: Jane Doe (j_doe)\r\n"}
    found = take_in(tmp_path, zipped(entries))
    assert counted(found) == {"j_doe": f"{second}_a.ipynb"}
    assert [entry.outcome for entry in found] == ["pending", "superseded", "ignored"]
    assert not any(entry.concerns for entry in found)


def test_two_attempts_without_times_follow_the_rule_and_are_flagged(tmp_path):
    half = json.dumps(filled_in(NORM, {"LayerNorm": wrong_answer("LayerNorm")}))
    found = take_in(tmp_path, zipped({"a/hw (2).ipynb": RIGHT, "a/hw (10).ipynb": OTHER, "a/hw (11).ipynb": half}))
    assert counted(found) == {"a": "hw (10).ipynb"}
    assert [concern.kind for concern in found[1].concerns] == ["file", "file"]


@pytest.mark.parametrize(
    "names, encoding, stated",
    [
        (["山田 表"], "cp932", None),
        (["Jörg Müller", "José García", "Zoë Lefèvre"], "cp850", None),
        (["Renée"], "cp437", None),
        (["がっこう"], "utf-8", None),
        (["Ольга"], "utf-8", None),
        # Alone, these bytes are valid Japanese too.
        (["Jörg Müller"], "cp850", "cp850"),
        (["Ольга"], "cp866", "cp866"),
    ],
)
def test_names_in_zips_that_declare_no_encoding(tmp_path, names, encoding, stated):
    raw = [(unicodedata.normalize("NFD", name) if encoding == "utf-8" else name).encode(encoding) for name in names]
    stand_for = {letter * len(name): name for letter, name in zip("QXZ", raw, strict=False)}
    data = zipped({f"{placeholder}\\hw.ipynb": RIGHT for placeholder in stand_for})
    for placeholder, name in stand_for.items():
        data = data.replace(f"{placeholder}\\".encode(), name + b"\\")
    assert list(counted(take_in(tmp_path, data, stated))) == names


def test_one_notebook_and_loose_files(tmp_path):
    assert list(counted(take_in(tmp_path, save(solved(), tmp_path / "carol" / FILE)))) == ["carol"]
    for name in ("dan.ipynb", f"erin_{NORM} (1).ipynb"):
        save(solved(), tmp_path / "loose" / name)
    (tmp_path / "loose" / "roster.csv").write_text("dan,erin")
    found = take_in(tmp_path, tmp_path / "loose")
    assert list(counted(found)) == ["dan", "erin"]
    assert not any(entry.stands_for_hand_in for entry in found)


def test_no_entry_lands_outside_its_folder(tmp_path):
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    found = take_in(
        folder, zipped({"../../x/hw.ipynb": RIGHT, f"{tmp_path}/y/hw.ipynb": RIGHT, "C:\\z\\hw.ipynb": RIGHT})
    )
    assert len(counted(found)) == 3
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {folder, folder / "unpacked"}


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "in" / "mallory").mkdir(parents=True)
    (tmp_path / "in" / "mallory" / FILE).symlink_to(save(solved(), tmp_path / FILE))
    [entry] = take_in(tmp_path, tmp_path / "in")
    assert (entry.outcome, entry.notes) == ("unreadable", ["it is a link or a special file"])


def test_past_a_limit_only_that_hand_in_is_refused_and_nothing_of_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "MAX_INNER_BYTES", 2**20)
    nested = RIGHT
    for _ in range(walking.MAX_ARCHIVE_DEPTH):
        nested = zipped({"inner.zip": nested})
    entries = {"bomb/a.zip": zipped({"zeros": bytes(2**21)}), "deep/a.zip": nested, "fine/a.zip": zipped({FILE: RIGHT})}
    bomb, deep, fine = take_in(tmp_path, zipped(entries))
    assert "unpacks to over" in bomb.notes[0] and "nested over 4 deep" in deep.notes[0] and fine.outcome == "pending"
    assert max(path.stat().st_size for path in (tmp_path / "unpacked").iterdir()) < 2**20


@given(
    st.lists(
        st.text(min_size=1) | st.sampled_from(["..", "a_1_2_x", "[x]", "x_1_assignsubmission_file"]),
        min_size=1,
        max_size=3,
    )
)
def test_every_students_name_is_one_plain_folder(tmp_path_factory, parts):
    root = tmp_path_factory.getbasetemp()
    [owner] = owners([walking.File(tuple(parts), root / "none", "refused")], root, LESSONS)
    assert (root / owner.student).resolve().parent == root.resolve()
    assert len(owner.student.encode()) <= 128 and not set(owner.student) & set("*?[]\\\0")


@given(st.data())
def test_a_damaged_archive_gives_files_or_a_one_line_error(tmp_path_factory, data):
    archive = bytearray(zipped({"a/x.ipynb": '{"cells": []}', "b/y.zip": zipped({"z": "z"})}))
    for _ in range(3):
        archive[data.draw(st.integers(0, len(archive) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert all(entry.notes for entry in take_in(tmp_path_factory.mktemp("zip"), bytes(archive)))
    except GraderError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "text, cause",
    [
        (RIGHT.replace('"cells": [', '"cells": [\n<<<<<<< HEAD\n=======\n>>>>>>> main\n'), "merge conflict"),
        ('{"nbformat": 3, "worksheets": [{"cells": []}]}', "format 3"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"),
        ('{"cells": ' + "[" * 100_000, "nested"),
        ('{"cells": [' + "{}," * 4_000_000 + "{}]}", "millions of values"),
    ],
    ids=["conflict", "format-3", "pointer", "deep", "many"],
)
def test_a_damaged_notebook_gets_its_real_cause(tmp_path, text, cause):
    [entry] = take_in(tmp_path, zipped({f"ann/{FILE}": text}))
    assert entry.stands_for_hand_in and cause in entry.notes[0]


def test_too_many_files_are_refused_before_they_are_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "_MAX_LISTING_BYTES", 500)
    with pytest.raises(GraderError, match="list of files alone"):
        take_in(tmp_path, zipped({f"s{number}/a": "" for number in range(20)}))
    monkeypatch.setattr(walking, "MAX_FILES", 1)
    (tmp_path / "other").touch()
    with pytest.raises(GraderError, match="holds over 1 files"):
        take_in(tmp_path, tmp_path)
