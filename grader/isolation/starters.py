"""Two ways to start a job: a fork of a warm process, or, where that is unsafe, a new Python."""

import os
import select
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from grader.errors import GraderError
from grader.isolation.job_files import REPLY, SCRATCH
from grader.paths import PACKAGE

# What Python and torch need in order to start. The instructor's other variables never reach an answer.
_INHERITED = (
    *("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "CUDA_VISIBLE_DEVICES"),
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "ATEN_CPU_CAPABILITY"),
)


class WorkerFault(GraderError):
    """The grader could not run an answer. This says nothing about the answer."""


def _launch(module: str, folder: Path, device: str, *arguments: object) -> subprocess.Popen[bytes]:
    scratch = str(folder / SCRATCH)
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TORCHINDUCTOR_CACHE_DIR"), scratch)
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONUTF8"), "1")
    environment |= {"PYTHONHASHSEED": "0", "MPLBACKEND": "Agg", "GRADER_DEVICE": device}
    environment |= {"PYTHONPATH": str(PACKAGE.parent), "PYTHONUSERBASE": site.getuserbase()}
    if device == "cpu":
        # Autograd starts a thread for each GPU that it sees, and a fork of such a process cannot run backward.
        environment["CUDA_VISIBLE_DEVICES"] = ""
    with (folder / "log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-m", f"grader.isolation.{module}", *map(str, (folder, *arguments))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            cwd=folder,
            env=environment,
            # Ctrl-C is for the grader, which then stops its workers itself.
            start_new_session=True,
        )


def last_words(folder: Path) -> str:
    return "".join((folder / "log").read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:])


class WarmStarter:
    def __init__(self, folder: Path, private: Sequence[Path]) -> None:
        self._folder = folder
        self._server = _launch("warm", folder, "cpu", *private)
        assert self._server.stdin and self._server.stdout
        self._orders, self._reports = self._server.stdin, self._server.stdout
        self._greeting = ""

    def unprotected(self) -> str:
        """Return why there is no sandbox, or nothing if there is one."""
        self._greeting = self._greeting or self._report()
        return self._greeting.removeprefix("ready").strip()

    def _report(self) -> str:
        if line := self._reports.readline():
            return line.decode()
        raise WorkerFault(f"a worker process ended. {last_words(self._folder)}".strip())

    def start(self) -> int:
        self.unprotected()
        self._orders.write(b"j")
        return int(self._report())

    def is_starting(self) -> bool:
        return False

    def wait(self, seconds: float) -> int | None:
        return int(self._report()) if select.select([self._reports], [], [], seconds)[0] else None

    def kill(self) -> None:
        self._orders.write(b"k")

    def close(self) -> None:
        self._orders.close()
        if not self._greeting:
            self._server.kill()
        self._server.wait()
        self._reports.close()


class ColdStarter:
    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder, device
        self._process: subprocess.Popen[bytes] | None = None

    def unprotected(self) -> str:
        return "the sandbox needs Linux and the CPU"

    def start(self) -> int:
        self._process = _launch("job", self._folder, self._device)
        return self._process.pid

    def is_starting(self) -> bool:
        """Say whether Python and torch are still loading, which can take a minute where each file is scanned."""
        return not (self._folder / REPLY).stat().st_size

    def wait(self, seconds: float) -> int | None:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=seconds)
        return self._process.returncode

    def kill(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()

    def close(self) -> None:
        self.kill()
        if self._process:
            self._process.wait()
