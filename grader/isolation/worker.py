"""Running each job in a process of its own, within limits. Torch is not needed here, so a worker can start early."""

import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grader.checking.observe.observation import Observation
from grader.checking.observe.stages import step_in
from grader.isolation.job_files import REPLY, SCRATCH, STAGE, STAGE_DIGITS, STARTED
from grader.isolation.starters import ColdStarter, WarmStarter, WorkerFault, last_words
from grader.isolation.watchdog import TICK, Watchdog
from grader.language import _
from grader.rules import Limits, Rules
from grader.scratch import scratch_folder

_Read = Callable[[bytes], Observation | None]


@dataclass(frozen=True)
class Setup:
    device: str = "cpu"
    limits: Limits = Limits()
    # Folders that no answer may read, even if they lie inside Python's own.
    private: tuple[Path, ...] = ()
    # macOS's libraries and CUDA do not survive a fork, and Windows has none.
    may_fork: bool = sys.platform == "linux"
    packages: tuple[str, ...] = ()

    @property
    def rules(self) -> Rules:
        return Rules(self.limits, self.packages)


class Worker:
    """Runs one job at a time. Use it as a context manager, from one thread at a time."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._cancelled = False
        self._open()

    def _open(self) -> None:
        self._temporary = scratch_folder()
        self._folder = Path(self._temporary.name)
        (self._folder / SCRATCH).mkdir()
        setup = self.setup
        self._starter: WarmStarter | ColdStarter
        if setup.may_fork and setup.device == "cpu":
            self._starter = WarmStarter(self._folder, setup.private)
        else:
            self._starter = ColdStarter(self._folder, setup.device)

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

    def do_job(self, files: Mapping[str, bytes], allowed: Sequence[float], read: _Read) -> Observation:
        """Run the job that `files` describe, with `allowed` seconds for each stage. `read` makes sense of its reply."""
        try:
            return self._do_job(files, allowed, read)
        except (WorkerFault, BrokenPipeError):
            if self._cancelled:
                raise
            self._reopen()
            return self._do_job(files, allowed, read)

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _do_job(self, files: Mapping[str, bytes], allowed: Sequence[float], read: _Read) -> Observation:
        self.unprotected()
        self._clear_scratch()
        for name, data in {**files, REPLY: b"", STAGE: b""}.items():
            # A file that is emptied and written again gets flushed to the disk; a new one does not.
            (self._folder / name).unlink(missing_ok=True)
            (self._folder / name).write_bytes(data)
        code, stopped = self._run(allowed)
        stuck_at = step_in(self._stage(), len(allowed))
        with (self._folder / REPLY).open("rb") as file:
            started, reply = file.read(len(STARTED)), file.read(self.setup.limits.output_mb * 2**20)
        if started != STARTED:
            raise WorkerFault(f"a job could not be started (exit code {code}). {last_words(self._folder)}".strip())
        if not stopped and (seen := read(reply)):
            return seen
        return replace(stopped or self._crash(code), stuck_at=stuck_at)

    def _stage(self) -> int:
        with (self._folder / STAGE).open("rb") as file:
            return int(digits) if (digits := file.read(STAGE_DIGITS)).isdigit() else 0

    def _run(self, allowed: Sequence[float]) -> tuple[int, Observation | None]:
        starter, setup, stopped = self._starter, self.setup, None
        pid = starter.start()
        watchdog = Watchdog(pid, self._folder / SCRATCH, setup.limits, allowed, setup.device == "cpu")
        while (code := starter.wait(TICK)) is None:
            stopped = stopped or watchdog.tick(starter.is_starting(), self._stage())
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
