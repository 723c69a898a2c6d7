"""Observing an answer in this very process, as a notebook does, within the same times as in grading."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from grader.checking.observe.builder import StepTookAllMemory
from grader.checking.observe.observation import Observation
from grader.checking.observe.run_answer import load_ahead, observe
from grader.checking.observe.stages import allowances, step_in
from grader.contract import Case, Exercise
from grader.errors import GraderError
from grader.rules import students_rules

_LOOK_EVERY = 0.05


class TooSlow(GraderError):
    """Raised at the end of `time_limit`, with the traceback of the line that was running."""


def observe_here(
    answer: Any, exercise: Exercise, cases: Sequence[Case], probing: bool = True, device: str = "cpu"
) -> Observation:
    load_ahead([exercise])
    allowed, stage, begun, share = allowances(answer, students_rules().limits.seconds), 0, time.monotonic(), 0.0
    try:
        with time_limit(allowed[0]) as restart:

            def on_stage(number: int) -> None:
                nonlocal stage, begun, share
                share = max(share, (time.monotonic() - begun) / allowed[stage])
                stage, begun = number, time.monotonic()
                restart(allowed[number])

            seen = observe(answer, exercise, cases, torch.device(device), probing, on_stage)
    except (TooSlow, StepTookAllMemory):
        return replace(Observation.timed_out(allowed[stage]), stuck_at=step_in(stage, len(allowed)))
    return replace(seen, share_of_limit=max(share, (time.monotonic() - begun) / allowed[stage]))


@contextmanager
def time_limit(seconds: float) -> Iterator[Callable[[float], None]]:
    """Interrupt the block after a time. Yields a function that sets a new time, from then on."""
    deadline, over, expired = time.monotonic() + seconds, threading.Event(), threading.Event()

    def restart(allowed: float) -> None:
        nonlocal deadline, seconds
        deadline, seconds = time.monotonic() + allowed, allowed

    def watch() -> None:
        nonlocal deadline
        while not over.wait(_LOOK_EVERY):
            if time.monotonic() > deadline:
                # Again and again, for a loop that catches the interruption.
                deadline = time.monotonic() + 1
                expired.set()
                _interrupt_main()

    def on_interrupt(*_arguments: object) -> None:
        # A script's background job starts with interrupts ignored. Only the watcher's count there.
        if not over.is_set() and (expired.is_set() or before is not signal.SIG_IGN):
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield restart
        return
    before, watcher = signal.signal(signal.SIGINT, on_interrupt), threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        yield restart
        if expired.is_set():
            raise KeyboardInterrupt
    except KeyboardInterrupt as interruption:
        if not expired.is_set():
            raise
        raise TooSlow(Observation.timed_out(seconds).reason).with_traceback(interruption.__traceback__) from None
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGINT, before)


def _interrupt_main() -> None:
    if hasattr(signal, "pthread_kill"):
        # Unlike `interrupt_main`, a real signal also ends a sleep.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
