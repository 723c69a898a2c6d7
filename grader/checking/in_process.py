"""Observing an answer in this very process, as a notebook does, with a limit on its time."""

import _thread
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from grader.checking.observation import Observation
from grader.checking.observe import observe
from grader.contract import Case, Exercise
from grader.devices import get_device

SECONDS = 25.0


def observe_here(answer: Any, exercise: Exercise, cases: Sequence[Case], probing: bool = True) -> Observation:
    if threading.current_thread() is not threading.main_thread():
        return observe(answer, exercise, cases, get_device(), probing)
    expired = threading.Event()
    try:
        with _interrupted_after(SECONDS, expired):
            return observe(answer, exercise, cases, get_device(), probing)
    except KeyboardInterrupt:
        if not expired.is_set():
            raise
        return Observation.timed_out(SECONDS)


@contextmanager
def _interrupted_after(seconds: float, expired: threading.Event) -> Iterator[None]:
    def interrupt() -> None:
        expired.set()
        _thread.interrupt_main()

    def only_the_timers(*_arguments: object) -> None:
        if expired.is_set():
            raise KeyboardInterrupt

    # A script's background job starts with interrupts ignored, which would disarm the timer too.
    if ignored := signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, only_the_timers)
    timer = threading.Timer(seconds, interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if ignored:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
