"""The grader's side of a job: hand an answer to a process of its own, and take back plain data."""

import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from grader.checking.observation import Observation, Run
from grader.checking.packing import pack, unpack
from grader.checking.program import Program
from grader.contract import Case, Exercise
from grader.isolation.job import CASES, REPLY, REQUEST, SCRATCH, STARTED
from grader.isolation.limits import Limits
from grader.isolation.starters import ColdStarter, WarmStarter, WorkerFault, last_words
from grader.isolation.watchdog import TICK, Watchdog
from grader.language import _, current_language


@dataclass(frozen=True)
class Setup:
    device: torch.device = torch.device("cpu")
    limits: Limits = Limits()
    # Folders that no answer may read, even if they lie inside Python's own.
    private: tuple[Path, ...] = ()
    # Whether to load torch's optimizers ahead of time, which takes two seconds.
    optimizers: bool = True
    # macOS's libraries and CUDA do not survive a fork, and Windows has none.
    may_fork: bool = sys.platform == "linux"


class Worker:
    """Runs one job at a time. Use it as a context manager, from one thread at a time."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._packed: dict[tuple[int, ...], tuple[Sequence[Case], bytes]] = {}
        self._cancelled = False
        self._open()

    def _open(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="grader-", ignore_cleanup_errors=True)
        self._folder = Path(self._temporary.name)
        (self._folder / SCRATCH).mkdir()
        setup = self.setup
        self._starter: WarmStarter | ColdStarter
        if setup.may_fork and setup.device.type == "cpu":
            self._starter = WarmStarter(self._folder, setup.optimizers, setup.private)
        else:
            self._starter = ColdStarter(self._folder, setup.device.type)

    def close(self) -> None:
        self._starter.close()
        with suppress(RecursionError):
            self._temporary.cleanup()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def cancel(self) -> None:
        """Make the job in hand, and any later one, end in WorkerFault. For another thread to call."""
        self._cancelled = True

    def unprotected(self) -> str:
        """Return why there is no sandbox, or nothing if there is one."""
        return self._starter.unprotected()

    def observe(self, program: Program, exercise: Exercise, cases: Sequence[Case], probing: bool) -> Observation:
        try:
            return self._observe(program, cases, probing)
        except (WorkerFault, BrokenPipeError):
            if self._cancelled:
                raise
            self._reopen()
            return self._observe(program, cases, probing)

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _observe(self, program: Program, cases: Sequence[Case], probing: bool) -> Observation:
        self.unprotected()
        self._clear_scratch()
        request = {
            "program": program.to_plain(),
            "probing": probing,
            "language": current_language(),
            "device": self.setup.device.type,
            "limits": vars(self.setup.limits),
        }
        for name, data in ((REQUEST, pack(request)), (CASES, self._pack_cases(cases)), (REPLY, b"")):
            # A file that is emptied and written again gets flushed to the disk; a new one does not.
            (self._folder / name).unlink(missing_ok=True)
            (self._folder / name).write_bytes(data)
        code, stopped = self._run()
        with (self._folder / REPLY).open("rb") as file:
            started, reply = file.read(len(STARTED)), file.read(self.setup.limits.output_mb * 2**20)
        if started != STARTED:
            raise WorkerFault(f"a job could not be started (exit code {code}). {last_words(self._folder)}".strip())
        return stopped or _read_reply(reply, len(cases)) or self._crash(code)

    def _pack_cases(self, cases: Sequence[Case]) -> bytes:
        key = tuple(map(id, cases))
        if key not in self._packed:
            # The cases are kept too, so that no other object can take their ids.
            self._packed[key] = cases, pack([vars(case) for case in cases])
        return self._packed[key][1]

    def _run(self) -> tuple[int, Observation | None]:
        starter, setup, stopped = self._starter, self.setup, None
        pid = starter.start()
        watchdog = Watchdog(pid, self._folder / SCRATCH, setup.limits, starter.allowance, setup.device.type == "cpu")
        while (code := starter.wait(TICK)) is None:
            stopped = stopped or watchdog.tick(starter.is_starting())
            if stopped or self._cancelled:
                starter.kill()
        if self._cancelled:
            raise WorkerFault("grading was interrupted.")
        return code, stopped

    def _crash(self, code: int) -> Observation:
        self._clear_scratch()
        if shutil.disk_usage(self._folder).free < self.setup.limits.output_mb * 2**20:
            raise WorkerFault("the disk for temporary files is full.")
        how = signal.strsignal(-code) if code < 0 else _("exit code {code}").format(code=code)
        return Observation(stopped="crashed", reason=_("ended the Python process that ran it ({how})").format(how=how))

    def _clear_scratch(self) -> None:
        try:
            for entry in (self._folder / SCRATCH).iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
        except (OSError, RecursionError):
            # What cannot be removed is left behind in a folder that the next answer cannot see.
            self._reopen()


def _read_reply(reply: bytes, cases: int) -> Observation | None:
    try:
        runs = [[Run.from_plain(run) for run in tried] for tried in unpack(reply)]
    except (ValueError, TypeError):
        return None
    return Observation(runs) if len(runs) == cases and all(runs) else None
