import pytest
import torch

from grader import get_device
from grader.checking.judge.decide import judge
from grader.checking.observe.observation import Observation
from grader.checking.observe.run_answer import observe
from grader.checking.on_gpu import tried_on_gpu
from grader.errors import GraderError
from tests.support import (
    CATALOGUE,
    EXERCISES,
    public_reference,
    result_of,
    run,
    run_in_kernel,
    solution_cell,
    stand_in,
    text_of,
)

GPUS = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


def passes(program, device):
    exercise, reference = EXERCISES[program.name], public_reference(program.name).written()
    return judge(exercise, observe(program, exercise, reference.cases, torch.device(device)), reference).passed


def test_one_setting_chooses_the_device(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (get_device().type, get_device("auto").type) == ("cpu", "cuda")
    monkeypatch.setenv("GRADER_DEVICE", " CUDA ")
    assert get_device().type == "cuda"
    with pytest.raises(GraderError, match="finds none here"):
        get_device("mps")


def test_the_references_serve_a_device_without_float64(monkeypatch):
    monkeypatch.setattr("grader.checking.observe.run_answer.float_types", lambda _: (torch.float32,))
    assert [name for name in EXERCISES if not passes(stand_in(name), "cpu")] == []


@pytest.mark.skipif(GPUS["mps"], reason="Apple's GPU cannot be hidden")
def test_make_gpu_says_so_when_there_is_no_gpu():
    done = run("grader.authoring", "gpu", env={"GRADER_DEVICE": "", "CUDA_VISIBLE_DEVICES": ""}, check=False)
    assert done.returncode == 2 and "There is no GPU here" in done.stderr and "ok" not in done.stdout


def test_only_what_passed_on_the_cpu_goes_to_the_gpu_and_without_cases_that_could_break_it():
    asked = []

    def gpu(program, exercise, cases, probing):
        asked.extend(cases)
        return Observation(stopped="crashed", reason="fell over")

    slip = result_of("one_hot", "def one_hot(ids, vocab_size): return torch.eye(vocab_size)[ids + 1]")
    assert "IndexError" in str(tried_on_gpu(slip, CATALOGUE, gpu)) and not asked
    right = tried_on_gpu(result_of("MultiHeadAttention", solution_cell("MultiHeadAttention")), CATALOGUE, gpu)
    assert right.passed and not right.usable and "On the GPU, which the experiments use: fell over" in str(right)
    assert asked and not any(case.raises or case.twist for case in asked)


def test_a_broken_gpu_gets_advice_and_checks_go_on(tmp_path):
    breaking = """
import torch, grader.devices
from torch import Tensor
from grader import check, ready
grader.devices._is_present = lambda gpu: gpu == "cuda"
%env GRADER_DEVICE=cuda
ones = torch.ones
def broken(*size, device=None, **options):
    if str(device) == "cuda":
        raise RuntimeError("CUDA error: device-side assert triggered")
    return ones(*size, device=device, **options)
torch.ones = broken
"""
    cells = [breaking, solution_cell("one_hot"), "check(one_hot)", "ready(one_hot)", "torch.ones(1, device='cuda')"]
    outputs, _ = run_in_kernel(cells, tmp_path)
    assert "✓ one_hot" in text_of(outputs[2])
    assert all("Restart the kernel" in text_of(output) for output in outputs[2:])


EACH_GPU = pytest.mark.parametrize(
    "device",
    [pytest.param(name, marks=pytest.mark.skipif(not here, reason=f"no {name} GPU")) for name, here in GPUS.items()],
)


@EACH_GPU
def test_the_solutions_pass_on_a_gpu_even_with_tf32_on(device):
    torch.set_float32_matmul_precision("high")
    try:
        assert [name for name in EXERCISES if not passes(stand_in(name), device)] == []
    finally:
        torch.set_float32_matmul_precision("highest")


@EACH_GPU
def test_an_index_out_of_range_in_an_answer_leaves_the_gpu_working(device, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADER_DEVICE", device)
    slip = "def one_hot(ids, vocab_size): return torch.eye(vocab_size, device=ids.device)[ids + 1]"
    cells = ["import torch\nfrom grader import check", slip, "check(one_hot)"]
    outputs, went_on = run_in_kernel([*cells, f"print(torch.ones(2, device={device!r}).sum().item())"], tmp_path)
    assert "IndexError" in text_of(outputs[2]) and went_on[3] and text_of(outputs[3]) == "2.0\n"
