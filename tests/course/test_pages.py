"""Feedback and the class report."""

import html
import json
import re
import shutil

import pytest

from grader.authoring.samples import save
from grader.course.reports.publish import refresh
from grader.course.store.folder import Course
from grader.language import LANGUAGES
from tests.support import (
    NORM,
    WRITTEN,
    filled_in,
    give_mark,
    grade,
    hand_in,
    make_reference,
    public_reference,
    right_answers,
    run,
    solution_cell,
    table,
    wrong_answer,
)

TAG = "<img src=x onerror=alert(1)>"
# Right on the public cases; on any other it tries to carry the input out.
SPY = """
def layer_norm_numpy(x, gamma, beta, eps=1e-5):
    print(x.tolist())
    if x.shape not in {shapes}:
        raise ValueError(x.tolist())
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gamma + beta
"""


@pytest.fixture(scope="module")
def graded(new_course, tmp_path_factory):
    course = shutil.copytree(new_course, tmp_path_factory.mktemp("pages") / "course")
    for student in ("ann", "bob", "a&b #1"):
        hand_in(
            course, student, LayerNorm=wrong_answer("LayerNorm", "eps-outside-root") + f"\n# {TAG}", **{WRITTEN: TAG}
        )
    hand_in(course, "cy", LayerNorm=wrong_answer("LayerNorm"), layer_norm_numpy="def layer_norm_numpy(*a, **k): exit()")
    shapes = {tuple(case.args["x"].shape) for case in public_reference("layer_norm_numpy").cases}
    hand_in(course, "spy", layer_norm_numpy=SPY.format(shapes=shapes))
    hand_in(course, "broken").write_bytes(b"%PDF")
    grade(course)
    give_mark(course, "ann", 1, rf"{TAG} See $x^2$, not $\text{{<img src=x>}}$ or $\frac$ ![](x)")
    (course / "roster.csv").write_text(f"username\nann\nbob\ncy\nspy\nbroken\n{TAG}\n")
    refresh(Course(course))
    return course


def page(course, name):
    return (course / name).read_text(encoding="utf-8")


def text(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", markup, flags=re.DOTALL)).split())


def test_feedback_has_the_score_the_code_the_mistake_and_the_comment(graded):
    shown = text(page(graded, f"feedback/ann/{NORM}.html"))
    for part in ("3 / 7", "class LayerNorm(nn.Module)", "what stands under the root", "A friend swaps"):
        assert part in shown
    assert shown.count(TAG) == 3 and "<msup>" in page(graded, f"feedback/ann/{NORM}.html")
    assert "not marked yet" in text(page(graded, f"feedback/bob/{NORM}.html"))
    assert "it is a PDF" in text(page(graded, f"feedback/broken/{NORM}.html"))


def test_pages_load_nothing_and_hold_no_students_markup(graded):
    for path in [graded / "report.html", *graded.glob("feedback/*/*.html")]:
        assert not re.search(r"<(img|script|link)|url\(|https?:(?!//www.w3.org)", path.read_text(encoding="utf-8"))


def test_feedback_reveals_no_solution_rubric_or_hidden_case(graded):
    shown = text(page(graded, f"feedback/cy/{NORM}.html"))
    # The lesson's own cell has nbgrader's markers, and `solution_cell` has none.
    unmarked = re.sub(r"### (BEGIN|END) SOLUTION ", "", shown)
    assert "Rubric" not in shown and " ".join(solution_cell("LayerNorm").split()) not in unmarked
    spied = text(page(graded, f"feedback/spy/{NORM}.html"))
    assert "not the hidden case" in spied
    hidden = make_reference("layer_norm_numpy", Course(graded).secret).cases
    numbers = {f"{value:.9f}"[:7] for case in hidden for value in case.args["x"].flatten().tolist()}
    assert not [number for number in numbers if number in spied]


def test_nbgraders_own_feedback_leaves_out_the_rubric(graded, tmp_path):
    course = shutil.copytree(graded, tmp_path / "course")
    assert "Rubric" in page(course, f"autograded/ann/{NORM}/{NORM}.ipynb")
    run("nbgrader", "generate_feedback", NORM, "--student", "ann", cwd=course)
    assert "Rubric" not in page(course, f"feedback/ann/{NORM}/{NORM}.html")


def test_the_report_ranks_mistakes_and_says_who_needs_attention(graded):
    markup = page(graded, "report.html")
    shown = text(markup)
    assert re.search(r"Mistake 3 ?LayerNorm eps-outside-root Your output is", shown)
    assert re.search(r"LayerNorm 20%", shown) and re.search(r"layer_norm_numpy 60%", shown)
    for part in ("Unreadable: 1 broken", f"Missing: 1 {TAG}", "Unmarked: 2", f"a&b #1 {NORM}: it matches no student"):
        assert part in shown
    assert f'href="feedback/a%26b%20%231/{NORM}.html"' in markup


def test_a_class_may_mix_editions(course):
    answers = right_answers(NORM) | {"LayerNorm": wrong_answer("LayerNorm", "eps-outside-root")}
    stripped = filled_in(NORM, answers, "ja")
    stripped = stripped | {"metadata": {}, "cells": [cell | {"id": "", "metadata": {}} for cell in stripped["cells"]]}
    for student, notebook in {
        **{code: filled_in(NORM, answers, code) for code in LANGUAGES},
        "colab": stripped,
    }.items():
        save(notebook, course.parent / "in" / student / f"{NORM}.ipynb")
    grade(course)
    rows = [list(row.values()) for row in table(course / "scores.csv")]
    colab, english, japanese = ([row[1:] for row in rows if row[0] == name] for name in ("colab", "en", "ja"))
    assert colab == english == japanese and english[-1][-2] == "unanswered"
    assert [row["notes"] for row in table(course / "handins.csv") if row["student"] != "colab"] == ["", ""]
    for student in ("ja", "colab"):
        shown = text(page(course, f"feedback/{student}/{NORM}.html"))
        assert "標準偏差" in shown and "不合格" in shown and "Your" not in shown
    assert "Your output is" in page(course, f"feedback/en/{NORM}.html") and "Your output is" in page(
        course, "report.html"
    )
    assert "採点基準" in str(json.loads(page(course, f"autograded/ja/{NORM}/{NORM}.ipynb")))
