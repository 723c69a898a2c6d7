"""One observation, in the process that is spent on it."""

import gc
import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NoReturn

import torch

from grader.catalogue.checks_file import load_checks
from grader.checking.extract.program import Program
from grader.checking.observe.packing import pack, unpack
from grader.checking.observe.run_answer import load_ahead, observe
from grader.contract import Case, Exercise
from grader.isolation.job_files import CASES, CHECKS, REPLY, REQUEST, SCRATCH, STAGE, STAGE_DIGITS, STARTED
from grader.language import speaking


@cache
def checks_in(path: str) -> dict[str, Exercise]:
    return load_checks(Path(path))


def do_job(folder: Path, confine: Callable[[], None]) -> NoReturn:
    try:
        request = unpack((folder / REQUEST).read_bytes())
        program, device = Program.from_plain(request["program"]), torch.device(request["device"])
        cases = [Case(**case) for case in unpack((folder / CASES).read_bytes())]
        exercise = checks_in(os.fsdecode((folder / CHECKS).read_bytes()))[program.name]
        load_ahead([exercise])
        # This process is short-lived, so it need seldom look for garbage.
        gc.set_threshold(20_000)
        torch.ones(1, device=device)
        with (folder / REPLY).open("wb") as reply, (folder / STAGE).open("wb", buffering=0) as stage:

            def on_stage(number: int) -> None:
                stage.seek(0)
                stage.write(b"%0*d" % (STAGE_DIGITS, number))

            os.chdir(folder / SCRATCH)
            # As in a kernel, a module that the notebook writes can be imported.
            sys.path.insert(0, str(folder / SCRATCH))
            nothing = os.open(os.devnull, os.O_RDWR)
            _limit_resources(request["limits"], device)
            with speaking(request["language"]):
                confine()
                for stream in (0, 1, 2):
                    os.dup2(nothing, stream)
                reply.write(STARTED)
                reply.flush()
                seen = observe(program, exercise, cases, device, request["probing"], on_stage, writes_files=True)
            reply.write(pack([[vars(run) for run in runs] for runs in seen.runs]))
        os._exit(0)
    except Exception:
        # This reaches the log only if the answer has not started, and then tells why.
        traceback.print_exc()
    finally:
        # Neither the answer's threads nor its exit handlers get to run.
        os._exit(1)


def _limit_resources(limits: dict[str, int], device: torch.device) -> None:
    if sys.platform == "win32":
        return
    import resource

    wanted = {resource.RLIMIT_FSIZE: limits["output_mb"] * 2**20, resource.RLIMIT_CORE: 0}
    # A GPU's driver reserves far more addresses than it uses.
    if sys.platform == "linux" and device.type == "cpu":
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        wanted[resource.RLIMIT_AS] = in_use + limits["memory_mb"] * 2**20
    for kind, value in wanted.items():
        ceiling = resource.getrlimit(kind)[1]
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(kind, (value, value))


if __name__ == "__main__":
    torch.set_num_threads(1)
    do_job(Path(sys.argv[1]), confine=lambda: None)
