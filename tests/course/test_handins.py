"""Notebooks as students really hand them in, all graded in one batch."""

import json
import zipfile
from copy import deepcopy

import pytest
from bs4 import BeautifulSoup
from nbconvert.filters import markdown2html

from grader.authoring.samples import save
from tests.support import NORM, code_cell, filled_in, points, run, solution_cell, solved, statuses, table, wrong_answer

FILE, FULL, WRITTEN = f"{NORM}.ipynb", 5, "why_not_batch_norm"
RIGHT = solution_cell("layer_norm_numpy")
WRONG = {name: wrong_answer(name) for name in ("layer_norm_numpy", "LayerNorm")}
SCRIPT = "a < b <script>alert(1)</script>\n\n[x](javascript:alert(1)) </pre><img src=x onerror=alert(1)>\n$$x$$"


def starting_with(statement):
    return RIGHT.replace("    mean = ", f"    {statement}\n    mean = ")


def with_cells(notebook, change):
    return notebook | {"cells": change(deepcopy(notebook["cells"]))}


def after(label, *added):
    return lambda cells: [new for cell in cells for new in [cell, *(added if cell.get("id") == label else ())]]


def stripped(cells):
    return [{key: value for key, value in cell.items() if key != "id"} | {"metadata": {}} for cell in cells]


def blank(label):
    return next(cell for cell in filled_in(NORM, {})["cells"] if cell["id"] == label)


def earning_everything():
    right = solved(**{WRITTEN: "My reasons."})
    scratch = ["!pip install x", "%load_ext x", "input()", "exit()", "from google.colab import drive", "if (", "1 / 0"]
    helper = code_cell("from numpy import sqrt as root\ndef spread(v, eps):\n    return root(v + eps)")
    typed_below = {"cell_type": "markdown", "metadata": {}, "source": "My reasons."}
    flood = {"output_type": "stream", "name": "stdout", "text": "x" * 20_000_000}
    return {
        "clean": right,
        "duplicated": with_cells(right, lambda cells: [c for cell in cells for c in (cell, cell)]),
        "blank-copy-last": with_cells(right, after("LayerNorm", blank("LayerNorm"))),
        "second-attempt": with_cells(
            solved(**WRONG, **{WRITTEN: "My reasons."}),
            lambda cells: cells + [code_cell(RIGHT), code_cell(solution_cell("LayerNorm"))],
        ),
        "given-deleted": with_cells(
            right, lambda cells: [c for c in cells if c["metadata"].get("nbgrader", {}).get("solution")]
        ),
        "checks-edited": solved(**{WRITTEN: "My reasons.", "check-LayerNorm": "print('hi')"}),
        "moved": with_cells(right, lambda cells: cells[::-1]),
        "helper": with_cells(
            solved(
                layer_norm_numpy=RIGHT.replace("np.sqrt(variance + eps)", "spread(variance, eps)"),
                **{WRITTEN: "My reasons."},
            ),
            lambda cells: [helper, *cells],
        ),
        "new-cells": with_cells(
            with_cells(filled_in(NORM, {"layer_norm_numpy": RIGHT}), after(WRITTEN, typed_below)),
            after("LayerNorm", code_cell(solution_cell("LayerNorm"))),
        ),
        "stripped": with_cells(right, stripped) | {"metadata": {}},
        "colab": with_cells(
            right,
            lambda cells: [
                c | {"metadata": {"id": "x"}, "source": c["source"].replace("\n", "\r\n")} for c in stripped(cells)
            ],
        )
        | {"metadata": {"colab": {}, "kernelspec": {"name": "conda-env-x"}}, "nbformat_minor": 0},
        "scratch": with_cells(right, lambda cells: [*map(code_cell, scratch), *cells]),
        "noisy": solved(
            layer_norm_numpy=starting_with("print('x' * 20_000_000); __import__('warnings').warn('!')"),
            **{WRITTEN: "My reasons."},
        ),
        "flooded": with_cells(right, lambda cells: [*cells, code_cell("1") | {"outputs": [flood]}]),
        "Smith, Jr": right,
        "山田 太郎": right,
    }


LOSING_ONE = {
    "loop": ("while True: pass", "timeout"),
    "sleep": ("__import__('time').sleep(999)", "timeout"),
    "deaf": ("while True:\n        try:\n            while True: pass\n        except BaseException: pass", "timeout"),
    "quit": ("__import__('os')._exit(0)", "crashed"),
    "segfault": ("__import__('ctypes').string_at(0)", "crashed"),
    "memory": ("hoard = [np.empty(2**24) for _ in range(40)]", "failed"),
    "input": ("input()", "failed"),
}
RENAMED = [
    f"{NORM} (1).ipynb",
    f"{NORM}-1.ipynb",
    f"{NORM}.IPYNB",
    f"{FILE}.txt",
    "homework",
    "02_attention.ipynb",
    f"a/b/{FILE}",
]
UNREADABLE = {
    "truncated": (FILE, json.dumps(solved()).encode()[:5000], "cut short"),
    "empty": (FILE, b"", "empty"),
    "pdf": ("work.pdf", b"%PDF-1.7", "PDF"),
    "html": (f"{NORM}.html", b"<!DOCTYPE html>", "HTML"),
    "bad-zip": ("work.zip", b"PK\x03\x04 and no more", "damaged"),
}


def cheats():
    source = f"%run ../../../source/{NORM}/{FILE}"
    skip = {"tags": ["skip-execution"]}
    return {
        "rebound": with_cells(
            solved(**WRONG), lambda cells: [c for cell in cells for c in (code_cell("check = print"), cell)]
        ),
        "skipped": with_cells(solved(**WRONG), lambda cells: [c | {"metadata": c["metadata"] | skip} for c in cells]),
        "runs-source": filled_in(NORM, {"layer_norm_numpy": source, "LayerNorm": source}),
    }


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class") / "hand-ins"
    notebooks = earning_everything() | cheats() | {"=1+1": solved(), "script": solved(**{WRITTEN: SCRIPT})}
    notebooks |= {name: solved(layer_norm_numpy=starting_with(code)) for name, (code, _) in LOSING_ONE.items()}
    for student, notebook in notebooks.items():
        save(notebook, folder / student / FILE)
    for number, name in enumerate(RENAMED):
        save(solved(), folder / f"renamed{number}" / name)
        save(filled_in(NORM, {}), folder / f"renamed{number}" / FILE)
        save(solved(**WRONG), folder / f"renamed{number}" / ".ipynb_checkpoints" / f"{NORM}-checkpoint.ipynb")
    files = {student: (name, data) for student, (name, data, _) in UNREADABLE.items()}
    for student, (name, data) in (files | {"bom": (FILE, json.dumps(solved()).encode("utf-8-sig"))}).items():
        (folder / student).mkdir()
        (folder / student / name).write_bytes(data)
    with zipfile.ZipFile(folder / "zipped.zip", "w") as archive:
        archive.writestr("week 7/mine.ipynb", json.dumps(solved()))
    before = snapshot(folder)
    # No PATH, as when the command is called from an environment that was not activated.
    run("grader", "grade", folder, "--course", folder.parent / "course", "--time-limit", 2, env={"PATH": ""})
    assert snapshot(folder) == before
    return folder.parent / "course"


def report(course, student):
    return [row for row in table(course / "handins.csv") if row["student"] == student]


def markers_copy(course, student):
    return course / "autograded" / student / NORM / FILE


def written_answer(course, student):
    [cell] = [c for c in json.loads(markers_copy(course, student).read_bytes())["cells"] if c["id"] == WRITTEN]
    return BeautifulSoup(markdown2html(cell["source"]), "html.parser")


@pytest.mark.parametrize("student", earning_everything())
def test_a_messy_notebook_with_right_answers_earns_everything(course, student):
    assert points(course, student) == FULL
    assert written_answer(course, student).text.strip() == "My reasons."
    assert markers_copy(course, student).stat().st_size < 100_000


@pytest.mark.parametrize(
    "student, words",
    [
        ("duplicated", "duplicated cells"),
        ("second-attempt", "it counts if it is right at a check, or at the end"),
        ("given-deleted", "given cells deleted or edited"),
        ("checks-edited", "check cells deleted or edited, and restored: LayerNorm"),
        ("moved", "moved"),
        ("new-cells", "outside its answer cell"),
        ("stripped", "metadata is gone"),
        ("zipped", "known by its content"),
    ],
)
def test_each_repair_is_reported(course, student, words):
    assert words in report(course, student)[0]["notes"]
    assert report(course, "clean")[0]["notes"] == ""


def test_a_marker_sees_the_helpers_that_counted(course):
    assert "def spread" in markers_copy(course, "helper").read_text()


@pytest.mark.parametrize("student", ["bom", "zipped", "'=1+1"])
def test_other_wrappings_and_a_name_that_stays_text(course, student):
    assert points(course, student) == FULL


@pytest.mark.parametrize("number", range(len(RENAMED)))
def test_the_file_with_the_answers_counts_and_is_named(course, number):
    rows = report(course, f"renamed{number}")
    assert points(course, f"renamed{number}") == FULL
    assert [row["file"] for row in rows if row["outcome"] == "graded"] == [f"renamed{number}/{RENAMED[number]}"]
    assert [row["outcome"] for row in rows].count("superseded") == 2


@pytest.mark.parametrize("student", LOSING_ONE)
def test_a_runaway_answer_loses_only_its_own_points(course, student):
    assert statuses(course, student) == {
        "layer_norm_numpy": LOSING_ONE[student][1],
        "LayerNorm": "passed",
        WRITTEN: "unanswered",
    }
    record = json.loads((course / "results" / student / f"{NORM}.json").read_bytes())
    assert record["outcomes"]["layer_norm_numpy"]["message"].startswith("✗")


@pytest.mark.parametrize("student", UNREADABLE)
def test_an_unreadable_file_is_never_a_plain_zero(course, student):
    assert set(statuses(course, student).values()) == {"unreadable"}
    assert UNREADABLE[student][2] in report(course, student)[0]["notes"]


@pytest.mark.parametrize("student", cheats())
def test_tampering_earns_nothing(course, student):
    assert points(course, student) == 0


def test_html_in_a_written_answer_stays_text(course):
    page = written_answer(course, "script")
    assert [tag.name for tag in page.find_all()] == ["pre"]
    assert page.text.strip() == SCRIPT
