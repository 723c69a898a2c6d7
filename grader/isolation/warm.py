"""A process that keeps torch loaded and forks a child for each job.

Each child inherits its memory, so of a job it reads only which checks to load. It answers a "j" on stdin with the
child's process id, and then with its exit code. Any other byte, or the end of stdin, kills the child.
"""

import gc
import os
import select
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from grader.checking.extract.program import Program, Step
from grader.checking.observe.packing import pack, unpack
from grader.checking.observe.run_answer import load_ahead, observe
from grader.contract import Case, Exercise, twists
from grader.isolation.job import checks_in, do_job
from grader.isolation.job_files import CHECKS, SCRATCH
from grader.isolation.sandbox import Sandbox

_REHEARSAL = """
class Rehearsal(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)

    def forward(self, x):
        return (self.layer(x).softmax(-1) @ x.transpose(1, 2)).reshape(-1).relu()
"""


def _warm_up() -> None:
    """Pay once for what torch sets up on first use."""
    # A process that has used several threads hangs after a fork.
    torch.set_num_threads(1)
    case = Case("", {"x": torch.ones(2, 2, 2)}, {}, {"layer.weight": torch.ones(2, 2), "layer.bias": torch.ones(2)})
    program = Program("Rehearsal", (Step(1, _REHEARSAL),))
    exercise = Exercise("Rehearsal", lambda _: [], banned=("torch.nn.Bilinear", "bilinear"))
    cases = [case, replace(case, twist=twists.KEPT, rehearsals=[{}])]
    # Python tunes a function in its first several calls. Each child would do that again, and copy the pages.
    for _ in range(10):
        unpack(pack(vars(observe(program, exercise, cases, torch.device("cpu")).runs[0][0])))


@cache
def _prepare(checks: str) -> None:
    load_ahead(checks_in(checks).values())
    # A collection in a child would touch, and so copy, every page.
    gc.freeze()


def serve(folder: Path, private: list[Path]) -> None:
    # What a lesson's checks print as they load must not be taken for a report.
    reports = os.dup(1)
    os.dup2(2, 1)

    def say(line: object) -> None:
        os.write(reports, f"{line}\n".encode())

    _warm_up()
    try:
        confine, missing = Sandbox(folder / SCRATCH, private).enter, ""
    except OSError as error:
        confine, missing = (lambda: None), str(error)
    say(f"ready {missing}")
    while order := os.read(0, 1):
        if order != b"j":
            continue
        _prepare(os.fsdecode((folder / CHECKS).read_bytes()))
        alive, held_by_child = os.pipe()
        if (child := os.fork()) == 0:
            os.setsid()
            os.close(reports)
            do_job(folder, confine)
        os.close(held_by_child)
        try:
            say(child)
            select.select([0, alive], [], [])
        finally:
            for kill in (os.kill, os.killpg):
                with suppress(ProcessLookupError):
                    kill(child, signal.SIGKILL)
        os.close(alive)
        say(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        serve(Path(sys.argv[1]), [Path(path) for path in sys.argv[2:]])
    os._exit(0)
