"""The checker's own rules, apart from any one exercise's bank."""

import random
import signal
import sys

import pytest
import torch

from grader import CheckFailed, check
from grader.checking import checker
from grader.checking.observe import in_process
from grader.errors import GraderError
from grader.rules import Limits, Rules
from tests.support import result_of, solution, solution_cell, wrong_answer

NORM = solution_cell("LayerNorm")
SPLIT, MERGE, ATTENTION = map(solution_cell, ["split_heads", "merge_heads", "MultiHeadAttention"])


def norm_with(statement):
    return NORM.replace("        mean = ", f"        {statement}\n        mean = ")


def test_outside_a_kernel_a_pass_prints_and_a_failure_raises(capsys):
    check(solution("LayerNorm"))
    assert capsys.readouterr().out.startswith("✓ LayerNorm")

    def softmax(x, dim=-1):
        return x.no_such_method()

    with pytest.raises(CheckFailed, match=r"return x\.no_such_method\(\)") as failure:
        check(softmax)
    assert "of shape" in str(failure.value) and "grader" not in str(failure.value)


def test_an_instance_or_a_stranger_is_refused():
    for thing in (solution("LayerNorm")(4), len):
        with pytest.raises(GraderError, match="is not an exercise"):
            check(thing)


def test_prints_and_warnings_cost_nothing_and_are_cut(capsys):
    noisy = norm_with("print('x' * 10**6); print('oh', file=sys.stderr); warnings.warn('careful')")
    result = result_of("LayerNorm", "import sys, warnings", noisy)
    assert result.passed and len(str(result)) < 3000
    assert capsys.readouterr() == ("", "")


def test_the_notebooks_settings_neither_matter_nor_change():
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    try:
        before = torch.get_rng_state(), random.getstate()
        with torch.no_grad():
            assert all(result_of(n, solution_cell(n)).passed for n in ("sinusoidal_table", "dropout", "FeedForward"))
        assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()
        assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.float64, "medium")
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("handler", [signal.default_int_handler, signal.SIG_IGN], ids=["foreground", "background"])
def test_a_loop_that_never_ends_is_stopped(monkeypatch, request, handler):
    monkeypatch.setattr(in_process, "students_rules", lambda: Rules(Limits(seconds=0.2)))
    before = signal.signal(signal.SIGINT, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    assert result_of("LayerNorm", norm_with("while True: pass")).status == "timeout"
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_wrong_or_missing_part_costs_only_its_own_points():
    wrong = wrong_answer("split_heads")
    assert result_of("split_heads", wrong, ATTENTION).status == "failed"
    assert result_of("merge_heads", wrong, ATTENTION).status == "unanswered"
    result = result_of("MultiHeadAttention", wrong, ATTENTION)
    assert result.passed and "course's split_heads" in str(result)


def test_a_part_that_passes_is_the_students_own():
    own = SPLIT.replace("n_heads: int", "n_heads: int, extra=None")
    user = "from functools import partial\nsplit = partial(split_heads, extra=1)\n" + ATTENTION.replace(
        "split_heads", "split"
    )
    result = result_of("MultiHeadAttention", own, MERGE, user)
    assert result.passed and not result.notes


def test_a_subclass_of_a_wrong_part_gets_the_stand_in_as_its_base():
    broken = "class PostLNBlock(nn.Module):\n    def __init__(self, *a, **k):\n        self.oops = 1 / 0"
    forward = solution_cell("PreLNBlock").split("    def forward")[1]
    assert result_of("PreLNBlock", broken, f"class PreLNBlock(PostLNBlock):\n    def forward{forward}").passed


def test_an_answer_that_makes_up_for_its_own_wrong_part_passes():
    doubled = f"{SPLIT.replace('split_heads', 'good')}\ndef split_heads(x, n_heads):\n    return good(2 * x, n_heads)"
    user = "def split(x, n):\n    return split_heads(x / 2, n)\n" + ATTENTION.replace("split_heads", "split")
    assert not result_of("split_heads", doubled).passed
    assert result_of("MultiHeadAttention", doubled, MERGE, user).passed


def test_without_stand_ins_the_student_is_told_what_to_finish(monkeypatch):
    monkeypatch.setattr(checker, "stand_in", lambda *_: None)
    assert result_of(
        "scaled_dot_product_attention", *map(solution_cell, ["softmax", "scaled_dot_product_attention"])
    ).passed
    assert "finish that exercise first" in result_of("MultiHeadAttention", SPLIT, ATTENTION).headline


@pytest.mark.parametrize(
    "cell",
    [
        "from grader.earlier import softmax",
        "from grader.earlier import softmax as theirs\ndef softmax(x, dim=-1):\n    return theirs(x, dim)",
        "import grader.earlier\nsoftmax = grader.earlier.softmax",
        "def softmax(x, dim=-1):\n    from grader.earlier import softmax as theirs\n    return theirs(x, dim)",
    ],
)
def test_an_answer_cannot_reach_its_own_stand_in(cell):
    assert not result_of("softmax", cell).passed


def test_a_built_in_may_be_mentioned_or_compared_with():
    scratch = "print(torch.allclose(LayerNorm(3)(torch.ones(3)), F.layer_norm(torch.ones(3), (3,))))"
    assert result_of("LayerNorm", f"# like nn.LayerNorm\n{NORM}\n{scratch}", scratch).passed


@pytest.mark.parametrize(
    "statement, mistake, words",
    [
        ("x = x + 0.1 * x.roll(1, 0) * (x.dim() == 3)", "batch-rows-mix", "row 0 of the batch"),
        ("x = x + 0.1 * x.roll(1, 1) if x.dim() == 3 else x", "positions-mix", "position 0"),
        ("x = x + torch.rand_like(x)", "calls-differ", "Two calls in eval mode"),
        ("return x.sin() * self.weight", "no-gradient", "`bias`"),
        ("x = x - x.max(dim=-1, keepdim=True)", "tuple-for-tensor", "values and indices"),
        ("return x, x", "tuple-for-tensor", "not one tensor"),
        ("raise NotImplementedError()", "unfinished", "still there"),
        ("x = x * weight", "undefined-name", "self."),
        pytest.param(
            "x = x.cuda()",
            "device-hard-coded",
            "a device that is not here",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this device is here"),
        ),
        ("return x.sin() * self.weight + self.bias", "", "values differ"),
        ("return x * self.weight / 0 + self.bias", "not-finite", "NaN or infinity"),
        ("return x + 0 * (self.weight + self.bias)", "input-returned", "`x` itself"),
        ("return 0 * x * self.weight * self.bias", "constant-result", "is 0"),
    ],
)
def test_general_findings_and_no_name_without_evidence(statement, mistake, words):
    result = result_of("LayerNorm", norm_with(statement))
    assert result.status == "failed" and words in str(result)
    assert result.mistake == mistake


@pytest.mark.parametrize(
    "change, mistake, words",
    [
        ("3 * y", "off-by-a-factor", "3 times"),
        ("y - 2", "off-by-a-constant", "off by -2"),
        ("y + x", "input-miscounted", "plus `x`"),
        ("y[..., ::-1]", "values-reordered", "wrong places"),
        ("y[None]", "axis-of-length-one", "length 1"),
        ("y.swapaxes(0, -1)", "axes-swapped", "axes 0 and 2"),
    ],
)
def test_a_simple_relation_to_the_right_result_is_told(change, mistake, words):
    answer = solution_cell("layer_norm_numpy").replace("return ", "y = ") + f"\n    return {change}"
    result = result_of("layer_norm_numpy", answer)
    assert result.mistake == mistake and words in str(result)


def test_a_misspelt_forward():
    assert result_of("LayerNorm", NORM.replace("forward", "foward")).mistake == "missing-forward"


def test_a_cell_that_is_not_python_is_a_failure_not_a_blank():
    result = result_of("LayerNorm", NORM.replace("super().__init__()", "super(.__init__()"))
    assert (result.status, result.mistake) == ("failed", "syntax-error")


def test_a_helper_that_cannot_be_imported_is_the_reason_given():
    assert "No module named 'nowhere'" in str(result_of("LayerNorm", "import nowhere", norm_with("nowhere.f(x)")))


@pytest.mark.parametrize(
    "statement, noted",
    [
        ("x = x + torch.zeros(x.shape[-1])", True),
        ("x = x.cpu()", True),
        ("x = x + torch.zeros(x.shape[-1], device=x.device)", False),
        ("x = x + torch.zeros(x.shape[-1]).to(x)", False),
        ("x = x + torch.zeros(x.shape[-1]).to(x.device)", False),
        ("x = x + x.new_zeros(x.shape[-1]) + torch.zeros_like(x) + torch.tensor(0.0)", False),
        ("x = x[..., torch.arange(x.shape[-1])]", False),
        ("x = x + 0 * torch.from_numpy(x.detach().cpu().numpy()).to(x.device)", False),
        ("x = x + 0 * nn.Parameter(x.detach().clone())", False),
        ("x = x + 0 * torch.func.grad(torch.sum)(x.detach())", False),
    ],
)
def test_a_gpu_fault_is_a_note_that_costs_nothing(statement, noted):
    result = result_of("LayerNorm", norm_with(statement))
    assert result.passed and ("break on a GPU (line" in str(result)) == noted


def test_exit_in_an_answer_does_not_end_the_check():
    assert "SystemExit" in str(result_of("LayerNorm", "import sys", norm_with("sys.stdout.close(); sys.exit()")))
    assert not sys.stdout.closed
