"""Telling, from outside, when a job has gone past a limit."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from grader.checking.observe.observation import Observation
from grader.checking.observe.stages import FOR_CASES
from grader.language import _
from grader.rules import Limits

TICK = 0.25
_MAX_FILES = 1000
_MAX_START_SECONDS = 300


class Watchdog:
    def __init__(self, pid: int, scratch: Path, limits: Limits, allowed: Sequence[float], watch_memory: bool) -> None:
        """`allowed` has the seconds for each stage: spent computing or sleeping, not waiting for a core."""
        self._pid, self._scratch, self._limits = pid, scratch, limits
        self._allowed, self._watch_memory = allowed, watch_memory
        self._computing = self._sleeping = 0.0
        # The time that went by before the answer ran, and before its present stage.
        self._for_starting = self._for_stages = 0.0
        self._starting, self._stage = True, 0

    def tick(self, starting: bool, stage: int = 0) -> Observation | None:
        """Look at the job, once per TICK. Return why it must stop, if it must."""
        resident = 0
        with suppress(psutil.Error):
            process = psutil.Process(self._pid)
            # On Windows, a virtual environment's Python is a launcher with the real one as its child.
            family = [process, *(process.children(recursive=True) if sys.platform == "win32" else [])]
            computing = sum(sum(member.cpu_times()[:2]) for member in family)
            resident = sum(member.memory_info().rss for member in family)
            # A process that waits for a core or for the disk is not sleeping, so a busy machine costs it nothing.
            waiting = sys.platform == "linux" and process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            if not waiting:
                self._sleeping += max(0.0, TICK - (computing - self._computing))
            self._computing = computing
        limits, spent = self._limits, self._computing + self._sleeping
        self._starting = self._starting and starting
        if self._starting:
            self._for_starting = min(spent, _MAX_START_SECONDS)
            self._for_stages = self._for_starting
        # The job reports its own stage, and so can go forward, but never back.
        if self._stage < stage < len(self._allowed):
            self._stage, self._for_stages = stage, spent
        if spent - self._for_stages > self._allowed[self._stage]:
            return Observation.timed_out(self._allowed[self._stage])
        if self._stage < len(self._allowed) - len(FOR_CASES) and spent - self._for_starting > self._allowed[0]:
            return Observation.timed_out(self._allowed[0])
        # Half as much again, for torch itself. On Linux the kernel refuses the memory sooner.
        if self._watch_memory and resident > 1.5 * limits.memory_mb * 2**20:
            return Observation(
                stopped="crashed",
                reason=_("was stopped for using over {memory_mb} MB of memory").format(memory_mb=limits.memory_mb),
            )
        if self._scratch_is_overfull():
            reason = _("was stopped for writing over {output_mb} MB or {max_files} files").format(
                output_mb=limits.output_mb, max_files=_MAX_FILES
            )
            return Observation(stopped="crashed", reason=reason)
        return None

    def _scratch_is_overfull(self) -> bool:
        count = size = 0
        folders = [str(self._scratch)]
        while folders and count <= _MAX_FILES:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    count, size = count + 1, size + entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        return count > _MAX_FILES or size > self._limits.output_mb * 2**20
