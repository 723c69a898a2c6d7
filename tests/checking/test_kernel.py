"""What a student sees in a real kernel."""

import nbformat
import pytest
from nbgrader.utils import determine_grade

from grader.authoring.samples import save
from grader.paths import NOTEBOOKS
from tests.support import (
    LESSONS,
    NORM,
    filled_in,
    run,
    run_in_kernel,
    solution_cell,
    solved,
    text_of,
    without_experiments,
    wrong_answer,
)

SETUP = "import math, torch, numpy as np\nfrom torch import nn, Tensor\nfrom grader import check, ready, expect"


@pytest.mark.parametrize("lesson", LESSONS)
def test_an_untouched_notebook_runs_from_top_to_bottom(lesson, tmp_path):
    cells = [cell for cell in nbformat.read(NOTEBOOKS / f"{lesson}.ipynb", 4).cells if cell.cell_type == "code"]
    outputs, went_on = run_in_kernel([cell.source for cell in cells], tmp_path)
    assert all(went_on), text_of(outputs[went_on.index(False)])
    for cell, shown in zip(cells, outputs, strict=True):
        if cell.source.startswith("check("):
            cell.outputs = shown
            assert determine_grade(cell)[0] == 0
            assert [output.output_type for output in shown] == ["error"]
            assert "not attempted yet" in text_of(shown)
        else:
            assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in shown)
    assert any("This cell waits for" in text_of(shown) for shown in outputs)


def test_fail_read_mend_pass(tmp_path):
    cells = {
        "setup": SETUP,
        "wrong": wrong_answer("LayerNorm", "variance-divides-by-d-minus-1"),
        "failure": "check(LayerNorm)",
        "experiment": "if ready(LayerNorm):\n    expect(False, 'pigs fly')",
        "crashing": "class LayerNorm(nn.Module):\n    def __init__(self, d, eps=0):\n        self.w = 1 / 0",
        "crash": "check(LayerNorm)",
        "waiting": "if ready(LayerNorm):\n    LayerNorm(3)",
        "right": solution_cell("LayerNorm").replace(
            "        mean =", "        __import__('warnings').warn('!')\n        mean ="
        ),
        "pass": "check(LayerNorm)",
        "mask": wrong_answer("causal_mask"),
        "picture": "check(causal_mask)",
    }
    outputs, went_on = run_in_kernel(cells.values(), tmp_path)
    shown = dict(zip(cells, outputs, strict=True))
    assert all(went_on)
    assert shown["failure"][0].output_type == "error" and "divided by D - 1" in text_of(shown["failure"])
    assert "Traceback" not in text_of(shown["failure"]) and ".py" not in text_of(shown["failure"])
    assert "does not pass yet" in text_of(shown["experiment"]) and "expects that pigs fly" in text_of(
        shown["experiment"]
    )
    assert "line 3: self.w = 1 / 0" in text_of(shown["crash"])
    assert "waits for LayerNorm" in text_of(shown["waiting"])
    # A kernel may send one printed line in two pieces.
    [line] = text_of(shown["pass"]).splitlines()
    assert line.startswith("✓") and {output.name for output in shown["pass"]} == {"stdout"}
    assert "image/png" in shown["picture"][-1].data


def test_experiments_use_the_students_earlier_part_if_it_passes_and_checks_use_the_stand_in(tmp_path):
    marked = solution_cell("softmax").replace("dim: int = -1", "dim: int = -1, mine=True")
    save(
        filled_in("02_attention", {"softmax": marked, "causal_mask": wrong_answer("causal_mask")}),
        tmp_path / "02_attention.ipynb",
    )
    cells = [
        f"{SETUP}\nfrom grader.earlier import softmax, causal_mask",
        "ready(softmax, causal_mask); print(softmax(torch.zeros(2), mine=True), causal_mask(2).tolist())",
        "def split_heads(x, n_heads):\n    softmax(x, mine=True)\ncheck(split_heads)",
    ]
    outputs, went_on = run_in_kernel(cells, tmp_path)
    assert all(went_on)
    assert "your softmax; the course's causal_mask" in text_of(outputs[1])
    assert "[[True, False], [True, True]]" in text_of(outputs[1])
    assert "unexpected keyword argument 'mine'" in text_of(outputs[2])


def test_nbval_sees_failed_and_unattempted_checks(tmp_path):
    save(without_experiments(solved()), tmp_path / "right.ipynb")
    save(without_experiments(filled_in(NORM, {"LayerNorm": wrong_answer("LayerNorm")})), tmp_path / "wrong.ipynb")
    mixed = solved("04_multi_head_attention", split_heads=wrong_answer("split_heads"))
    save(without_experiments(mixed, keep_figures=True), tmp_path / "one_mistake.ipynb")
    report = run("pytest", "--nbval-lax", "-q", "-rf", cwd=tmp_path, check=False).stdout
    failed = [line.split()[1].split("::")[0] for line in report.splitlines() if line.startswith("FAILED")]
    assert failed == ["one_mistake.ipynb", "wrong.ipynb", "wrong.ipynb"], report


def test_the_runner_sends_nothing_back_while_a_widget_draws(tmp_path):
    cells = ["from ipywidgets import Output\nwith (area := Output()):\n    display(1)", "pass", "print(area.outputs)"]
    assert text_of(run_in_kernel(cells, tmp_path)[0][-1]) == "()\n"
