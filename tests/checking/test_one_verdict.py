"""Ways to arrange a notebook, each with the verdict that it must get in a kernel, in a terminal and in a class."""

import cProfile
import json
import shutil
import site
import subprocess
import sys
from typing import NamedTuple

import pytest

from grader.authoring.samples import save
from grader.checking.checker import Checker
from grader.checking.extract.statements import parse_cell
from grader.checking.extract.work import Work
from grader.checking.observe.in_process import observe_here
from grader.checking.saved_notebooks import read_notebooks
from grader.in_terminal import check_notebooks
from grader.isolation.observer import IsolatedObserver
from grader.isolation.worker import Setup, Worker
from grader.rules import Limits, Rules
from tests.support import (
    CATALOGUE,
    ROOT,
    code_cell,
    filled_in,
    grade,
    result_of,
    solution_cell,
    table,
    without_experiments,
)

NAIVE = "def softmax(x, dim=-1):\n    return x.exp() / x.exp().sum(dim, keepdim=True)"
SOFTMAX, GELU = solution_cell("softmax"), "def gelu(x):\n    return 0.5 * x * (1 + torch.erf(x / {}))"
RIGHT = GELU.format("2 ** 0.5")
ONLY_INIT = """class RMSNorm(nn.Module):
    def __init__(self, d, eps=1e-6):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(d)), eps"""
ATTACHED = """def add_to(cls):
    return lambda f: setattr(cls, f.__name__, f)
@add_to(RMSNorm)
def forward(self, x):
    return self.weight * x / (x.square().mean(-1, keepdim=True) + self.eps).sqrt()"""
SETTINGS = """from dataclasses import dataclass
from typing import ClassVar
@dataclass
class Settings:
    r: ClassVar[float] = 2 ** 0.5
    name: str"""


class Row(NamedTuple):
    name: str
    # In the place of the answer cell, and so above the check.
    cells: list
    passes: bool = True
    below: tuple = ()
    # What the check says, and what the instructor is asked to look at.
    says: str = ""
    flag: str = ""
    # Where the class's verdict has to be another, because it has only the notebook.
    needs_a_file: bool = False


ROWS = {
    "renamed": Row("softmax", [NAIVE, SOFTMAX.replace("def softmax", "def v2") + "\nsoftmax = v2"]),
    "rebound": Row("softmax", [SOFTMAX, "softmax = lambda x, dim=-1: x"], passes=False),
    "mended": Row("gelu", ["def r(): return 2", GELU.format("r()")], below=("def r(): return 2 ** 0.5",)),
    "display": Row("gelu", [RIGHT.replace("    return", "    display(x.shape)\n    return")]),
    "einops": Row(
        "merge_heads", ["import einops\ndef merge_heads(x): return einops.rearrange(x, 'b h t d -> b t (h d)')"]
    ),
    "package": Row("gelu", ["import psutil", GELU.format("2 ** 0.5 * bool(psutil)")], says="`psutil`", flag="psutil"),
    "module": Row(
        "gelu", ["from myutils import R", GELU.format("R")], says="`myutils`", flag="myutils", needs_a_file=True
    ),
    "file": Row(
        "gelu", ["R = float(open('r.txt').read())", GELU.format("R")], says="a file", flag="a file", needs_a_file=True
    ),
    "written": Row("gelu", ["%%writefile mine.py\nR = 2 ** 0.5", "from mine import R", GELU.format("R")]),
    "wrapped": Row(
        "softmax", [NAIVE, "naive = softmax\ndef softmax(x, dim=-1): return naive(x - x.amax(dim, True), dim)"]
    ),
    "attached": Row("RMSNorm", [ONLY_INIT, ATTACHED]),
    "global": Row("gelu", ["def setup():\n    global R\n    R = 2 ** .5\nsetup()", GELU.format("R")]),
    "classvar": Row("gelu", [SETTINGS, GELU.format("Settings('a').r")]),
    "scripted": Row("gelu", ["@torch.jit.script\ndef gelu(x):\n    return F.gelu(x)"], False, says="built-in"),
    "magics": Row("gelu", ["%time R = 2 ** .5\nfiles = !ls\n!echo hi", "%%capture\n" + GELU.format("R")]),
    "errors": Row("gelu", ["1 / 0", RIGHT + "\nundefined", "def oops(:"], below=("gelu = None",)),
    "stopped": Row("gelu", [GELU.format("2"), "1 / 0\n" + RIGHT], passes=False),
}


def lesson_of(row):
    return CATALOGUE.homes[row.name].name


def notebook_of(row):
    notebook = without_experiments(filled_in(lesson_of(row), {row.name: row.cells[-1]}))
    cells, ids = notebook["cells"], [cell["id"] for cell in notebook["cells"]]
    place = ids.index(row.name)
    cells[place:place] = map(code_cell, row.cells[:-1])
    cells += map(code_cell, row.below)
    return notebook


def first_cell(row):
    return next(cell["source"] for cell in notebook_of(row)["cells"] if cell["cell_type"] == "code")


@pytest.fixture(scope="module")
def handed_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    for student, row in ROWS.items():
        save(notebook_of(row), folder / "in" / student / f"{lesson_of(row)}.ipynb")
    no_imports, raw = (notebook_of(Row("gelu", [GELU.format("math.sqrt(2)")])) for _ in range(2))
    no_imports["cells"].remove(next(cell for cell in no_imports["cells"] if cell["cell_type"] == "code"))
    next(cell for cell in raw["cells"] if cell.get("id") == "gelu")["cell_type"] = "raw"
    for student, notebook in (("noimports", no_imports), ("raw", raw)):
        save(notebook, folder / "in" / student / "05_feed_forward.ipynb")
    return folder


@pytest.fixture(scope="module")
def scores(handed_in, new_course):
    grade(course := shutil.copytree(new_course, handed_in / "course"))
    return {(row["student"], row["exercise"]): row for row in table(course / "scores.csv")}


def flags(handed_in, student):
    (record,) = (handed_in / "course" / "results" / student).glob("*.json")
    return " ".join(concern["says"] for concern in json.loads(record.read_bytes())["concerns"])


def in_terminal(folder, name):
    (results,) = check_notebooks(CATALOGUE, read_notebooks(CATALOGUE, [folder]), Setup()).values()
    return next(result for result in results if result.exercise == name)


@pytest.mark.parametrize("student", ROWS)
def test_one_verdict_everywhere(student, kernel, handed_in, scores):
    row = ROWS[student]
    (kernel.folder / "myutils.py").write_text("R = 2 ** 0.5")
    (kernel.folder / "r.txt").write_text(str(2**0.5))
    kernel.start_again()
    for cell in [first_cell(row), *row.cells]:
        kernel.run(cell)
    shown = kernel.run(f"check({row.name})")
    if student == "mended":
        kernel.run(row.below[0])
        shown = kernel.run(f"check({row.name})")
    assert ("✓" in shown) == row.passes and row.says in shown, shown
    assert row.says or "Note" not in shown
    checked, score = in_terminal(handed_in / "in" / student, row.name), scores[student, row.name]
    assert checked.passed == (score["status"] == "passed") == (row.passes and not row.needs_a_file), checked
    assert row.flag in flags(handed_in, student) and bool(flags(handed_in, student)) == bool(row.flag)


@pytest.mark.parametrize("student", ["noimports", "raw"])
def test_the_terminal_repairs_what_grading_repairs(student, handed_in, scores):
    assert in_terminal(handed_in / "in" / student, "gelu").passed and scores[student, "gelu"]["status"] == "passed"


def test_an_instructor_can_allow_a_package():
    work = Work(["import psutil", GELU.format("2 ** 0.5 * bool(psutil)")])
    result = Checker(CATALOGUE, work, observe_here, rules=Rules(packages=("PSUtil",))).result("gelu")
    assert result.passed and not result.notes and not result.doubts


def test_a_missing_package_is_named_to_both():
    result = result_of("gelu", "import no_such_package as n", GELU.format("n.R"))
    assert (
        result.mistake == "needs-package"
        and "no_such_package" in str(result)
        and "no_such_package" in result.doubts[0][1]
    )


def start(kernel):
    kernel.start_again()
    kernel.run("import torch\nfrom grader import check", cellId="imports")


def test_an_answer_that_is_broken_after_it_ran_fails_with_its_syntax_error(kernel):
    start(kernel)
    kernel.run(RIGHT, cellId="answer")
    kernel.run(broken := RIGHT.replace("(x):", "(x)"), cellId="answer")
    assert "not valid Python" in kernel.run("check(gelu)") and "not valid Python" in str(result_of("gelu", broken))


@pytest.mark.parametrize("about", [{"cellId": "helper"}, {"cellId": "other", "deletedCells": ["helper"]}])
def test_a_pass_that_rests_on_a_cell_that_is_gone_says_so(kernel, about):
    start(kernel)
    kernel.run("R = 2 ** 0.5", cellId="helper")
    kernel.run(GELU.format("R"), cellId="answer")
    assert "Note" not in kernel.run("check(gelu)")
    kernel.run("something_else = 1", **about)
    shown = kernel.run("check(gelu)")
    assert "✓" in shown and "`R = 2 ** 0.5`, which is no longer in the notebook" in shown


@pytest.mark.parametrize(
    "cells, says",
    [
        ([GELU.format("R")], "no longer in the notebook"),
        (["R = 2 ** 0.5", "R = 2", GELU.format("R")], "not when the saved notebook is run from the top"),
    ],
)
def test_the_saved_notebook_tells_what_the_front_end_does_not(kernel, cells, says):
    start(kernel)
    for cell in ("R = 2", "R = 2 ** 0.5", GELU.format("R")):
        kernel.run(cell)
    path = save(notebook_of(Row("gelu", cells)), kernel.folder / "05_feed_forward.ipynb")
    shown = kernel.run("check(gelu)")
    path.unlink()
    assert "✓" in shown and says in shown


@pytest.mark.parametrize(
    "change, back",
    [
        ("torch.backends.cuda.matmul.fp32_precision = 'tf32'", "torch.backends.cuda.matmul.fp32_precision = 'none'"),
        ("torch.set_default_dtype(torch.float16)", "torch.set_default_dtype(torch.float32)"),
        ("torch.set_default_device('meta')", "torch.set_default_device(None)"),
        ("torch.set_grad_enabled(False)", "torch.set_grad_enabled(True)"),
        ("torch.autograd.set_detect_anomaly(True)", "torch.autograd.set_detect_anomaly(False)"),
        ("torch.set_autocast_enabled('cpu', True)", "torch.set_autocast_enabled('cpu', False)"),
        ("torch.set_printoptions(precision=1, threshold=2)", "torch.set_printoptions(profile='default')"),
        ("import warnings; warnings.simplefilter('error')", "warnings.resetwarnings()"),
        ("import numpy; old = numpy.seterr(all='raise')", "numpy.seterr(**old)"),
    ],
)
def test_a_global_setting_changes_no_verdict(kernel, observer, change, back):
    start(kernel)
    cells = ["from torch import Tensor, nn", change, solution_cell("SwiGLU").replace("F.", "torch.nn.functional.")]
    for cell in cells:
        assert "Error" not in kernel.run(cell)
    shown = kernel.run("check(SwiGLU)")
    kernel.run(back)
    assert "✓" in shown and Checker(CATALOGUE, Work(cells), observer).result("SwiGLU").passed


@pytest.fixture(scope="module")
def hurried():
    """Grading with a limit of one second."""
    with Worker(Setup(limits=Limits(seconds=1))) as worker:
        yield lambda *cells: Checker(CATALOGUE, Work(cells), IsolatedObserver(worker)).result("gelu")


def test_slow_and_endless_cells_cost_nothing(hurried):
    settings = "import time, types\ncfg = types.SimpleNamespace(r=2 ** .5, log=[])"
    for loop in ("for i in range(11):\n    cfg.log.append(time.sleep(0.1))", "while True:\n    cfg.log = []"):
        assert hurried(settings, loop, "while True: pass", GELU.format("cfg.r")).passed


def test_a_slow_answer_has_the_same_time_in_a_notebook_as_in_grading(hurried, monkeypatch):
    monkeypatch.setattr("grader.checking.observe.in_process.students_rules", lambda: Rules(Limits(seconds=1)))
    slow = "import time\n" + RIGHT.replace("    return", "    time.sleep(0.5)\n    return")
    assert hurried(slow).status == result_of("gelu", slow).status == "timeout"


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_an_answer_may_print_where_torch_is_reached_through_a_pth_file(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(f"{site.getsitepackages()[0]}\n{ROOT}\n")
    row = Row("gelu", [RIGHT.replace("    return", "    print(x)\n    return")])
    path = save(notebook_of(row), tmp_path / "work" / "05_feed_forward.ipynb")
    done = subprocess.run([tmp_path / "env/bin/python", "-m", "grader", "check", path], capture_output=True, text=True)
    assert done.returncode == 0 and "1/3" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    "cells",
    [
        lambda n: ["!echo hi\n" * n, RIGHT],
        lambda n: ["k = 0", *(f"# {i}\n" + "k += 1\n" * 5 for i in range(n)), GELU.format("2 ** 0.5 + 0 * k")],
        lambda n: [f"def f{i}(): return f{i + 1}()" for i in range(n)] + [GELU.format("f0()")],
        lambda n: [GELU.format(i) + "\ncheck(gelu)" for i in range(n)],
    ],
)
def test_the_work_of_reading_grows_linearly(cells):
    def calls(n):
        profile = cProfile.Profile()
        parse_cell.cache_clear()
        profile.runcall(lambda: list(Work(cells(n)).answers("gelu", ())))
        return sum(entry.callcount for entry in profile.getstats())

    calls(10)
    assert calls(400) < 4.4 * calls(100)
