"""What a running notebook calls. Here the checker is handed the lessons and the course's way of drawing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from grader.catalogue import Catalogue
from grader.catalogue.loader import installed
from grader.checking.notebook import live
from grader.checking.notebook.live import CheckFailed
from grader.checking.observe.conditions import OBSERVING
from grader.lessons import plots
from grader.studying import from_notebook, in_kernel

__all__ = ["CheckFailed", "borrow", "check", "progress", "ready", "solution", "stub", "submit"]


def check(answer: Any) -> None:
    """Check an exercise's function or class against the reference tensors, and say how it went.

    In a notebook, a failure is shown as an error without being raised, so nbgrader and nbval see it and
    "Run All" goes on. Anywhere else it raises CheckFailed.
    """
    __tracebackhide__ = True
    live.check(installed(), answer, plots.expected_and_yours)


def ready(*parts: Any) -> bool:
    """Say whether an experiment can run on these exercises. If not, print which one it waits for."""
    return live.ready(installed(), *parts)


def progress() -> None:
    """Show how far your saved notebooks are, lesson by lesson."""
    live.progress(installed())


def solution(name: Any) -> None:
    """Show an exercise's worked solution, or a written question's model answer: solution("softmax")."""
    _help(in_kernel.solution, name)


def borrow(name: Any) -> None:
    """Go on with the course's version of an exercise, until you run your own answer cell again: borrow("softmax")."""
    _help(in_kernel.borrow, name)


def stub(name: Any) -> None:
    """Show an answer cell as it was handed out, to copy over yours: stub("softmax")."""
    _help(in_kernel.stub, name)


def submit(lesson: int | str | Path, button: bool = False) -> None:
    """Check a lesson's saved notebook as grading will, and write the file to upload: submit(7), or give its path.

    With `button`, it only offers to, so that "Run All" writes nothing.
    """
    _help(from_notebook.offer if button else from_notebook.submit, str(lesson))


def _help(action: Callable[[Catalogue, Any], None], given: Any) -> None:
    # An answer that is being checked gets no help, or it could fetch its own solution.
    if not OBSERVING.get():
        with in_kernel.in_plain_words():
            action(installed(), given)
