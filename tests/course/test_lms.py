"""Names, times and numbers as an LMS writes them."""

from datetime import datetime

import pytest
from babel.dates import format_datetime
from hypothesis import given
from hypothesis import strategies as st

from grader.course.intake.loose_names import name_in_file_name, names_the_task
from grader.course.lms.names import read_names
from grader.course.lms.numbers import decimal_mark, read_number
from grader.course.lms.times import read_time
from tests.support import LESSONS, NORM

FILE = f"{NORM}.ipynb"
# Patterns like those of Moodle's languages.
PATTERNS = {
    "en": "EEEE, d MMMM y, h:mm a",
    "en_US": "EEEE, MMMM d, y, h:mm a",
    "en_GB": "MMM d, y h:mm a",
    "sv": "y-MM-dd HH:mm",
    "de": "EEEE, d. MMMM y, HH:mm",
    "fr": "EEEE d MMMM y, HH:mm",
    "es": "EEEE, d 'de' MMMM 'de' y, HH:mm",
    "pt": "EEEE, d MMM y, HH:mm",
    "ru": "EEEE, d MMMM y, HH:mm",
    "ja": "y年 MM月 dd日(EEEE) HH:mm",
    "ko": "y년 M월 d일 EEEE, a h:mm",
}


@given(st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)), st.sampled_from(sorted(PATTERNS)))
def test_a_time_reads_the_same_in_every_language(moment, locale):
    written = format_datetime(moment, PATTERNS[locale], locale=locale)
    assert read_time(written) == moment.replace(second=0, microsecond=0)


def test_a_date_with_slashes_is_read_if_it_can_be_only_one_day():
    assert read_time("3/16/2027 14:00") == read_time("16/3/2027 2:00 PM") == datetime(2027, 3, 16, 14)


@pytest.mark.parametrize(
    "text", ["", "-", "3/4/2024 10:00", "heute", "3/4/24 10:00", "16 March 2024", "31 February 2024, 10:00"]
)
def test_half_a_time_is_no_time(text):
    assert read_time(text) is None


@given(st.integers(0, 10**8), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]), st.booleans())
def test_a_number_reads_the_same_with_any_marks(cents, marks, grouped):
    text = f"{cents / 100:{',' * grouped}.2f}".translate(str.maketrans(",.", marks))
    assert read_number(text) == cents / 100 and decimal_mark([text]) == marks[1]


def test_a_number_that_could_be_two_needs_the_tables_mark():
    assert [read_number("1,000", mark) for mark in ("", ".", ",")] == [None, 1000, 1]
    assert [read_number(text) for text in ("EX", "nan", "1e3", "1,00,0", "")] == [None] * 5


@given(
    st.lists(st.sampled_from(["doejane", "ed_poeuniedu", "team_3", "group_12", ""]), min_size=1, max_size=4),
    st.sampled_from([FILE, "10_encoder_decoder.ipynb", "2027_hw.ipynb", "20231_7_final.ipynb"]),
    st.booleans(),
)
def test_canvas_names_are_split_by_what_the_batch_shows(people, file, late):
    names = [f"{name}{'_LATE' * late}_{4100 + n}_{880100 + n}_{file}" for n, name in enumerate(people)]
    found = read_names([*names, "raybo_4300_880300_a.ipynb"], LESSONS)
    assert [(found[name].name, found[name].id, found[name].late) for name in names] == [
        (name, str(4100 + n), late) for n, name in enumerate(people)
    ]


@pytest.mark.parametrize(
    "names",
    [
        [f"alice_20231_{FILE}"],
        ["alice_20231_10_encoder_decoder.ipynb"],
        ["alice_20231_7_hw.ipynb"],
        ["alice_20231_2027_hw.ipynb", "bob_20232_2027_hw.ipynb"],
        ["alice_480_2027_hw.ipynb", "bob.ipynb", "cy.ipynb"],
    ],
)
def test_students_own_names_are_not_canvass(names):
    assert read_names(names, LESSONS) == {}


@pytest.mark.parametrize(
    "name, time",
    [
        ("1234-56 - Ana García-Ruiz - Sep 24, 2024 926 PM", "2024-09-24T21:26:00"),
        ("1234-56 - Ana García-Ruiz - Sep 24, 2024 1205 AM - my - hw.ipynb", "2024-09-24T00:05:00"),
        ("1234-56 - Ana García-Ruiz- 24 September, 2024 2126", "2024-09-24T21:26:00"),
    ],
)
def test_brightspace_names(name, time):
    [found] = read_names([name, "index.html"], LESSONS).values()
    assert (found.name, found.id, found.time) == ("Ana García-Ruiz", "1234", time)


@given(st.lists(st.text() | st.from_regex(r"[a_0-9 -]{0,30}(_link\.html)?", fullmatch=True), max_size=4))
def test_any_names_are_read_or_passed_over(names):
    assert set(read_names(names, LESSONS)) <= set(names)


@pytest.mark.parametrize(
    "file, name",
    [
        (f"Jane Doe - {NORM} final (2).ipynb", "Jane Doe"),
        ("HW7_Norm_Labbé.ipynb", "Norm_Labbé"),
        ("課題7_山田太郎.ipynb", "山田太郎"),
        ("20231 layer norm v2.ipynb", "20231"),
        ("student 12.ipynb", "student 12"),
        (f"Copy of {NORM}-1.ipynb", ""),
        ("Untitled3.ipynb", ""),
    ],
)
def test_the_name_in_a_loose_files_name(file, name):
    assert name_in_file_name(file, LESSONS) == name


def test_a_folder_called_after_the_task_is_no_student():
    folders = ["HW 7", "submissions", NORM, "Section B", "提出物", "Bo Lab", "hw7_alice", "hw7_20231", "s1", "提出_林"]
    assert [names_the_task(folder, LESSONS) for folder in folders] == [True] * 5 + [False] * 5
