"""The grade, and the check in a notebook, against what a real kernel holds. The judge here is PyTorch itself."""

import os

from grader.checking.checker import Checker
from grader.checking.extract.work import Work
from tests.checking.students_habits import notebook
from tests.support import CATALOGUE

# NOTEBOOKS=3000 makes a longer search.
SEEDS = range(int(os.environ.get("NOTEBOOKS", 150)))

ORACLE = """
import torch, torch.nn.functional as F
x = torch.linspace(-2, 3, 8).view(2, 4)
answer = held[name]
got, right = (answer(x), F.gelu(x)) if name == "gelu" else (answer(4)(x), F.rms_norm(x, [4], eps=1e-6))
print("\\nright" if torch.allclose(got, right, atol=1e-5) else "wrong")
"""


def is_right(kernel, name):
    return kernel.run(f"exec({ORACLE!r}, dict(name={name!r}, held=globals()))", silent=True).endswith("\nright\n")


def test_the_grade_and_the_check_agree_with_a_kernel(kernel, observer):
    disagreements, passes = [], 0
    for seed in SEEDS:
        (name, cells), moments = notebook(seed), []
        kernel.start_again()
        for cell in cells:
            if cell.startswith("check("):
                moments.append(is_right(kernel, name))
            shown = kernel.run(cell)
            # After a cell that Python could not read, the check names that instead.
            if cell.startswith("check(") and ("✓" in shown) != moments[-1] and "def gelu(x:" not in "".join(cells):
                disagreements.append((seed, "check", moments[-1], cells[1:]))
        right = any(moments) or is_right(kernel, name)
        passes += right
        if Checker(CATALOGUE, Work(cells), observer).result(name).passed != right:
            disagreements.append((seed, "grade", right, cells[1:]))
    assert not disagreements, "\n".join(map(str, disagreements))
    assert 0.25 < passes / len(SEEDS) < 0.75
