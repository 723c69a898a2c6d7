"""Trying the whole course on a GPU: the device tests, the bank of answers, and every lesson."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from grader.authoring.bank import Variant, variants
from grader.authoring.executing import execute
from grader.authoring.source import read_lesson
from grader.catalogue import Catalogue, Lesson
from grader.checking.judge.decide import judge
from grader.checking.judge.reference import public_reference
from grader.checking.observe.run_answer import observe
from grader.course.grading.cases import CPU
from grader.devices import device_name
from grader.errors import GraderError
from grader.paths import SOLUTIONS


def chosen_gpu() -> str:
    """Return the GPU to try. The CPU has to be asked for by name, and then only rehearses the command."""
    if (name := device_name()) == "cpu" and os.environ.get("GRADER_DEVICE", "").strip().lower() != "cpu":
        raise GraderError(
            f"There is no GPU here that PyTorch {torch.__version__} can use, so nothing was tried. "
            "A version that ends in +cpu can use none."
        )
    return name


def try_course(catalogue: Catalogue, lessons: Sequence[str], device: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the lines of a table as they come, each with the problems behind it."""
    what = torch.cuda.get_device_name() if device == "cuda" else "the CPU, not a GPU" if device == "cpu" else device
    yield f"On {what}, with PyTorch {torch.__version__}\n\n{'':<26}{'Bank':<18}Lesson", []
    for lesson in map(catalogue.lessons.__getitem__, lessons):
        bank, in_bank = _timed(partial(_bank_problems, catalogue, lesson, device))
        run, in_run = _timed(partial(_lesson_problems, lesson, device))
        yield f"{lesson.name:<26}{bank:<18}{run}", in_bank + in_run
    tests, problems = _timed(_test_problems)
    yield f"{'Device tests':<26}{tests}", problems


def _timed(attempt: Callable[[], list[str]]) -> tuple[str, list[str]]:
    start = time.perf_counter()
    try:
        problems = attempt()
    except (GraderError, RuntimeError) as error:
        problems = [str(error)]
    return f"{'FAILED' if problems else 'ok'}, {time.perf_counter() - start:.0f} s", problems


def _bank_problems(catalogue: Catalogue, lesson: Lesson, device: str) -> list[str]:
    bank = [variant for name in lesson.exercises for variant in variants(lesson, name) if not variant.breaks_on_gpu]
    return [problem for variant in bank if (problem := _disagreement(catalogue, variant, device))]


def _disagreement(catalogue: Catalogue, variant: Variant, device: str) -> str:
    exercise, program = catalogue.exercise(variant.exercise), variant.program(catalogue)
    reference = public_reference(catalogue, variant.exercise).only(lambda case: not (case.raises or case.twist))
    here = observe(program, exercise, reference.cases, CPU, probing=False)
    # What crashes here could take the GPU down, and no check would take it there.
    if any(run.error_types or run.violation for runs in here.runs for run in runs):
        return ""
    there = judge(exercise, observe(program, exercise, reference.cases, torch.device(device), probing=False), reference)
    if there.passed == judge(exercise, here, reference).passed:
        return ""
    return f"{variant.exercise}: {variant.id!r} gets another verdict than on the CPU\n{there}"


def _lesson_problems(lesson: Lesson, device: str) -> list[str]:
    execute(read_lesson(lesson), lesson, device=device)
    return []


def _test_problems() -> list[str]:
    command = [sys.executable, "-m", "pytest", "-q", "tests/checking/test_devices.py"]
    done = subprocess.run(command, cwd=SOLUTIONS.parent, capture_output=True, encoding="utf-8", errors="replace")
    return [done.stdout + done.stderr] if done.returncode else []
