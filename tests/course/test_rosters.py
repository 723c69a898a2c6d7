"""Rosters as people save them, and who is who."""

import csv
import io
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from grader.course import commands
from grader.course.roster.directory import Directory
from grader.course.roster.matching import match
from grader.course.roster.people import Person, read_roster
from grader.course.store.arrival import Arrival
from grader.course.store.records import Record
from grader.errors import GraderError

WESTERN = [("Müller, Zoë", "007"), ("O’Neil; Pat", "12")]
KANJI = [("山田 太郎", "007"), ("佐藤 花子", "12")]
HALF_WIDTH = [("ﾔﾏﾀﾞ ﾀﾛｳ", "007"), ("ｻﾄｳ ﾊﾅｺ", "12")]
SAVED = [(WESTERN, e) for e in ("utf-8", "utf-8-sig", "utf-16", "cp1252")] + [(KANJI, "cp932"), (HALF_WIDTH, "cp932")]


def people_in(path):
    return [(person.name, *person.ids) for person in read_roster(path).people]


@given(
    saved=st.sampled_from(SAVED),
    delimiter=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    header=st.sampled_from([("Name", "ID"), (" FULL NAME ", "student_id"), ("student", "User-ID")]),
    above=st.lists(st.sampled_from([[], ["", ""], ["Class list, spring; 2027"], ["Name", "CS 480"]]), max_size=3),
    gap=st.sampled_from([[], [[]], [["", ""]], [["Total", ""]]]),
)
def test_a_roster_reads_the_same_however_it_was_saved(
    tmp_path_factory, saved, delimiter, line_end, quoting, header, above, gap
):
    (people, encoding), text = saved, io.StringIO()
    rows = [*above, header, people[0], *gap, people[1], *gap]
    csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting).writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "roster.csv").write_bytes(text.getvalue().encode(encoding))
    assert people_in(path) == people


@given(st.binary(max_size=60), st.sampled_from([b"", b"name,id\n", b"PK\x03\x04"]))
def test_any_bytes_are_read_or_refused_in_words(tmp_path_factory, data, start):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(start + data)
    try:
        assert read_roster(path).people
    except GraderError as error:
        assert "any.csv" in str(error)


def test_a_workbook_with_a_cover_sheet_and_split_names(tmp_path):
    book = Workbook()
    book.active.append(["Spring term"])
    sheet = book.create_sheet()
    for row in (["Vorname", "Name", "Matrikelnummer"], ["Zoë", "Müller", 4711.0], ["Zoë", "Müller", 4711.0]):
        sheet.append(row)
    book.save(tmp_path / "list.xlsx")
    assert people_in(tmp_path / "list.xlsx") == [("Zoë Müller", "4711")]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("Ann\nBob\n", "no heading"),
        ("Name,ID\n", "lists no students"),
        ("Name,ID\nSmith, Ann,1\n", "more cells"),
        ('Name,ID\n"Ann,1\nBob,2\n', "quotation mark"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, text, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(GraderError, match=cause):
        read_roster(tmp_path / "r.csv")


def matched(students, **stated):
    return match([Record(student, "lesson", Arrival(""), []) for student in students], Directory(CLASS), stated)


CLASS = [
    Person("de la Cruz, José", ("101", "jcruz@example.edu")),
    Person("Kim Lee", ("Participant 31",)),
    Person("Kim Lee", ("Participant 32",)),
    Person("山田　太郎", ("0042",)),
]


@pytest.mark.parametrize(
    "student, who",
    [
        *[(name, 0) for name in ("delacruzjos_101", "José de la Cruz", "jose_de_la_cruz", "JCruz", "101")],
        *[(name, 3) for name in ("山田太郎", "太郎 山田", "４２", "山田太郎_42")],
        ("山田太郎_101", None),
        ("Kim Lee (32)", 2),
        ("Kim Lee", None),
        ("Lee", None),
        ("hw_31", None),
        ("31", None),
        ("???", None),
    ],
)
def test_who_is_who(student, who):
    found = matched([student])
    assert found.person_of.get(student) is (None if who is None else CLASS[who])
    assert [doubt.student for doubt in found.doubts] == [student] * (who is None)


def test_the_instructors_word_counts_and_two_claims_on_one_grade_are_reported():
    found = matched(["final", "jcruz", "auditor"], final=["101"], auditor=[])
    assert found.contested == {CLASS[0]} and [doubt.student for doubt in found.doubts] == ["final", "jcruz"]
    assert found.without_hand_in() == CLASS[1:]


def test_one_unusual_name_in_a_utf_8_file_is_read_exactly(tmp_path):
    for name in ("林 蓮", "Søren Weiß", "Nguyễn Văn", "Núñez Zoë"):
        rows = [f"{name if number == 9 else 'Ann Lee'},{number}" for number in range(40)]
        (tmp_path / "r.csv").write_text("\n".join(["Name,ID", *rows]), encoding="utf-8")
        roster = read_roster(tmp_path / "r.csv")
        assert roster.people[9].name == name and roster.encoding_note() == []


@pytest.mark.parametrize("name, encoding", [("Çağrı Şahin", "cp1254"), ("王 芳", "gbk"), ("ｽｽﾞｷ ｹﾝ", "cp932")])
def test_a_stated_encoding_is_obeyed_and_the_roster_is_kept_as_utf_8(course, tmp_path, capsys, name, encoding):
    (tmp_path / "r.csv").write_bytes(f"Name,ID\r\n{name},1\r\n".encode(encoding))
    commands.roster(tmp_path / "r.csv", course, encoding)
    assert (course / "roster.csv").read_text(encoding="utf-8-sig") == f"Name,ID\n{name},1\n"
    assert "check:" not in capsys.readouterr().out
    with pytest.raises(GraderError, match="r.csv is not text in utf-8"):
        commands.roster(tmp_path / "r.csv", course, "utf-8")


def test_a_guessed_encoding_is_named(course, tmp_path, capsys):
    (tmp_path / "r.csv").write_bytes("氏名,学籍番号\n山田 太郎,1\n".encode("cp932"))
    commands.roster(tmp_path / "r.csv", course)
    assert re.search(
        "check: .*read as cp932, which gives names such as '山田 太郎'.*--encoding", capsys.readouterr().out
    )


@pytest.mark.parametrize(
    "names, encoding",
    [
        ("王 芳,李 伟", "gbk"),
        ("김민준,이서연", "cp949"),
        ("Çağrı Şahin", "cp1254"),
        ("林 光", "euc_jp"),
        ("Ольга Иванова,Пётр Смирнов", "cp1251"),
    ],
)
def test_an_encoding_that_cannot_be_told_is_asked_for(tmp_path, names, encoding):
    (path := tmp_path / "r.csv").write_bytes("\n".join(["Name", *names.split(","), "Ann Lee"]).encode(encoding))
    with pytest.raises(GraderError, match="--encoding") as refusal:
        read_roster(path)
    assert encoding in str(refusal.value)
    assert [person.name for person in read_roster(path, encoding).people[:-1]] == names.split(",")


@pytest.mark.parametrize(
    "rest, cause",
    [
        ("a,1\n" * 4_900_000, "more than 20,000 rows"),
        ("a,1\n" * 30_000, "more than 20,000 rows"),
        ("a," * 3000 + "b", "more than 2,000 columns"),
        (("a" + "," * 1500 + "\n") * 2000, "2,000,000 cells"),
    ],
    ids=["millions", "thousands", "wide", "sparse"],
)
def test_a_table_past_a_limit_is_refused_in_little_memory(tmp_path, rest, cause):
    (tmp_path / "r.csv").write_text(f"Name,ID\n{rest}")
    tracemalloc.start()
    try:
        with pytest.raises(GraderError, match=cause):
            read_roster(tmp_path / "r.csv")
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def test_the_empty_rows_that_excel_adds_count_for_nothing(tmp_path):
    (tmp_path / "r.csv").write_text("Name,ID\nAnn,1\n" + ",\n" * 1_000_000)
    assert people_in(tmp_path / "r.csv") == [("Ann", "1")]
