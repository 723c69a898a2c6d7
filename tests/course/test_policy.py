from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from grader.catalogue.contents import select_lessons
from grader.course.reports.late import penalty
from grader.course.store.files import TEMPLATES
from grader.course.store.folder import Course
from grader.course.store.policy import LateRule, Policy
from grader.errors import GraderError
from tests.support import LESSONS

ZONE = 'time_zone = "Asia/Tokyo"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "policy.toml").write_text(text, encoding=encoding)
    return Course(folder).policy


def test_the_template_sets_nothing_and_each_of_its_examples_is_valid(tmp_path):
    template = (TEMPLATES / "policy.toml").read_text(encoding="utf-8")
    assert read(tmp_path, template) == Policy()
    lines = [line.removeprefix("# ") if " = " in line else line for line in template.splitlines()]
    policy = read(tmp_path, "\n".join(lines))
    assert policy.due["02_attention"] == datetime(2027, 4, 16, 14, 59, 59, tzinfo=UTC)
    assert policy.last_due("02_attention").day == 19 and policy.points["LayerNorm"] == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp932"])
def test_a_policy_saved_by_notepad(tmp_path, encoding):
    assert read(tmp_path, '[students]\r\n"山田 たろう" = "y1"\r\n', encoding).students == {"山田 たろう": "y1"}


@pytest.mark.parametrize(
    "text, named",
    [
        ('time_zone = "Tokyo"', "time_zone is 'Tokyo'"),
        ("[due]\n02_attention = 2027-04-16", "time_zone is missing"),
        (ZONE + '[due]\n02_attention = "16/04/2027"', "due.02_attention is '16/04/2027'"),
        (ZONE + "[due]\n02 = 2027-04-16", "due.02 is not known: 02_attention is the closest"),
        (ZONE + "[extensions]\nann = { 02_attention = 2027-04-16 }", "extensions.ann.02_attention needs"),
        ("[points]\nLayernorm = 3", "points.Layernorm is not known: LayerNorm is the closest"),
        ("[points]\nLayerNorm = -1", "points.LayerNorm is -1"),
        ("[points]\nLayerNorm = nan", "points.LayerNorm is nan"),
        ('[late]\npercent_per_day = "10%"', "late.percent_per_day is '10%'"),
        ("[limits]\nseconds = true", "limits.seconds is True"),
        ("[limit]\nseconds = 5", "limit is not known: limits"),
        ("[late]\npercent_per_day = 10%", "percent_per_day = 10%"),
    ],
)
def test_a_bad_value_is_named(tmp_path, text, named):
    with pytest.raises(GraderError) as error:
        read(tmp_path, text + "\n")
    assert named in str(error.value) and "\n" not in str(error.value)


KEYS = ["time_zone", "due", "late", "extensions", "points", "limits", "02_attention", "seconds", "LayerNorm", "ann"]
VALUES = ["1", "-1", "inf", '"UTC"', '""', '"../x"', "2027-01-01", "0001-01-01", "10:00:00", "[1]", "{}", "true"]
# Keys in a random order are hardly ever a setting, and one unknown key refuses the whole file.
PATHS = [["limits", "seconds"], ["points", "LayerNorm"], ["due", "02_attention"], ["time_zone"]]


@example([(["limits", "seconds"], "1")])
@example([(["limits", "seconds"], "-1")])
@given(
    st.lists(st.tuples(st.lists(st.sampled_from(KEYS), min_size=1, max_size=3), st.sampled_from(VALUES)))
    | st.lists(st.tuples(st.sampled_from(PATHS), st.sampled_from(VALUES)), min_size=1, max_size=2)
)
def test_any_policy_is_read_or_refused_in_words(tmp_path_factory, settings):
    text = "\n".join(f"{'.'.join(path)} = {value}" for path, value in settings)
    try:
        assert read(tmp_path_factory.getbasetemp(), text).limits.seconds >= 1
    except GraderError as error:
        assert "policy.toml" in str(error)


@pytest.mark.parametrize("minutes, cost", [(-5, 0), (15, 0), (16, 0.8), (1440, 0.8), (1441, 1.6), (99_999, 4)])
def test_each_day_begun_costs_its_share_up_to_the_most(minutes, cost):
    assert penalty(LateRule(10, 50, 15), 8, timedelta(minutes=minutes)) == cost


@given(st.text("0123-, _", max_size=8))
def test_any_list_of_lessons_is_read_or_refused(text):
    try:
        assert set(select_lessons(text, LESSONS)) <= set(LESSONS)
    except GraderError as error:
        assert "no lesson" in str(error) or "backwards" in str(error)


def test_lessons_by_number_range_and_name():
    assert [name[:2] for name in select_lessons("07_layer_norm, 1-03 0", LESSONS)] == ["00", "01", "02", "03", "07"]
