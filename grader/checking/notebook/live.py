"""`check`, `ready` and `progress` on the cells that a kernel has run. `grader.in_notebook` explains each."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

from IPython import get_ipython
from IPython.display import display

from grader.catalogue import Catalogue
from grader.checking import on_gpu
from grader.checking.checker import Checker
from grader.checking.extract import full_width
from grader.checking.judge.decide import judge
from grader.checking.judge.reference import public_reference
from grader.checking.judge.result import Result
from grader.checking.notebook.earlier_parts import BORROWED, EarlierPart, earlier_part, origin_of
from grader.checking.notebook.history import work_so_far
from grader.checking.notebook.leftovers import with_leftovers
from grader.checking.notebook.stuck import with_way_forward
from grader.checking.observe.conditions import OBSERVING, usual_settings
from grader.checking.observe.in_process import observe_here
from grader.checking.progress_table import progress_as_html, progress_as_text
from grader.checking.seen import seen_in
from grader.checking.work_folder import WorkFolder
from grader.devices import device_name
from grader.errors import GraderError
from grader.language import _

if _shell := get_ipython():
    _shell.events.register("post_run_cell", full_width.explain_in_kernel)
    _shell.events.register("post_run_cell", on_gpu.explain_in_kernel)


class CheckFailed(AssertionError):
    """A check that did not pass. Its `result` has the status and the mistake."""

    def __init__(self, result: Result) -> None:
        super().__init__(str(result))
        self.result = result

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return self.result.lines()


def check(catalogue: Catalogue, answer: Any, draw: Callable[..., None]) -> None:
    """`draw` shows the expected matrix beside the student's."""
    __tracebackhide__ = True
    if OBSERVING.get():
        return
    with usual_settings():
        checker = _checker(catalogue)
        result = _on_this_device(_result(answer, checker), catalogue)
        result = with_leftovers(result, checker.work, _folder(catalogue))
        result = with_way_forward(catalogue, result, _is_borrowed(answer))
    shell = get_ipython()
    if result.passed:
        print(result)
    elif hasattr(shell, "kernel"):
        shell.showtraceback((CheckFailed, CheckFailed(result), None))
        if result.picture:
            with usual_settings():
                draw(*result.picture)
    else:
        raise CheckFailed(result)


@usual_settings()
def ready(catalogue: Catalogue, *parts: Any) -> bool:
    if OBSERVING.get():
        return True
    if os.environ.get("NBGRADER_VALIDATING"):
        # Validate looks only at the checks, and gives a cell 30 seconds.
        return False
    if (device := device_name()) != "cpu" and (broken := on_gpu.why_broken(device)):
        print(_("Note: {note}").format(note=broken))
        return False
    checker = _checker(catalogue)
    borrowed: dict[str, EarlierPart] = {}
    results = []
    for part in parts:
        if found := origin_of(part):
            borrowed[found.name] = found
        else:
            results.append(_result(part, checker))
            results += _parts_beneath(results[-1].exercise, checker, borrowed)
    by_name = {result.exercise: _on_this_device(result, catalogue) for result in results}
    waiting = [name for name, result in by_name.items() if not result.usable]
    waiting += [
        _("{name} (in {lesson})").format(name=name, lesson=catalogue.homes[name].name)
        for name, found in borrowed.items()
        if not found.whose
    ]
    if waiting:
        print(_("This cell waits for {names}. Run it again when the check passes.").format(names=", ".join(waiting)))
        return False
    if wrong := [name for name, result in by_name.items() if not result.passed]:
        print(
            _("Running on your {names}, which does not pass yet: the results may mislead.").format(
                names=", ".join(wrong)
            )
        )
    if lent := [name for name, found in borrowed.items() if found.whose == BORROWED]:
        print(_("Running on the course's {names}, borrowed in place of yours.").format(names=", ".join(lent)))
    if owners := sorted({found.whose for found in borrowed.values()} - {BORROWED}, reverse=True):
        groups = (
            _(whose).format(names=", ".join(n for n, f in borrowed.items() if f.whose == whose)) for whose in owners
        )
        print(fill(_("From earlier lessons: {parts}.").format(parts="; ".join(groups)), 90, subsequent_indent="  "))
    return True


@usual_settings()
def progress(catalogue: Catalogue) -> None:
    if OBSERVING.get():
        return
    folder, in_kernel, results, seen = _folder(catalogue), _checker(catalogue), {}, seen_in(Path.cwd())
    for name, lesson in catalogue.lessons.items():
        saved, exercises = folder.saved(name), lesson.outline.exercises
        seen |= seen_in(saved.path.parent) if saved else set()
        # On Colab the open notebook is not on disk.
        is_open = not saved and any(map(in_kernel.work.attempts, exercises))
        results[name] = list(map((in_kernel if is_open else folder.checker(name)).result, exercises))
    text = progress_as_text(catalogue, results, seen)
    if hasattr(get_ipython(), "kernel"):
        display({"text/plain": text, "text/html": progress_as_html(catalogue, results, seen)}, raw=True)
    else:
        print(text)


@usual_settings()
def result_in_kernel(catalogue: Catalogue, name: str) -> Result:
    """Return the verdict on the answer that this kernel last ran."""
    return _checker(catalogue).result(name)


def _checker(catalogue: Catalogue) -> Checker:
    """Return a checker for the cells that this kernel has run, so that a check here is the one in grading."""
    return _folder(catalogue).checker_for(work_so_far(catalogue.stubs))


def _folder(catalogue: Catalogue) -> WorkFolder:
    return WorkFolder(catalogue, Path.cwd(), observe_here)


def _on_this_device(result: Result, catalogue: Catalogue) -> Result:
    if (device := device_name()) == "cpu":
        return result
    if broken := on_gpu.why_broken(device):
        return replace(result, notes=(*result.notes, broken))
    return on_gpu.tried_on_gpu(result, catalogue, partial(observe_here, device=device))


def _name_of(catalogue: Catalogue, answer: Any) -> tuple[str, bool]:
    """Return the exercise that `answer` is meant for, and whether the notebook holds it under that name."""
    shell = get_ipython()
    held = [name for name in catalogue.homes if shell and name in shell.user_ns and shell.user_ns[name] is answer]
    own_name = getattr(answer, "__name__", type(answer).__name__)
    if held:
        return own_name if own_name in held else held[-1], True
    if own_name not in catalogue.homes or not hasattr(answer, "__name__"):
        raise GraderError(
            _(
                "This {own_name} is not an exercise. Pass the function or class itself, under its name in the "
                "task, without calling it: check(softmax)."
            ).format(own_name=own_name)
        )
    return own_name, False


def _result(answer: Any, checker: Checker) -> Result:
    catalogue = checker.catalogue
    name, held = _name_of(catalogue, answer)
    if _is_borrowed(answer):
        return checker.result(name)
    if origin_of(answer):
        return Result(name, "unanswered", _("not attempted yet in this notebook"))
    if held and (checker.work.definitions(name) or checker.work.attempts(name)):
        return checker.result(name)
    exercise, reference = catalogue.exercise(name), public_reference(catalogue, name)
    result = judge(exercise, observe_here(answer, exercise, reference.cases), reference)
    return Result(name, "unanswered", _("not attempted yet")) if result.mistake == "unfinished" else result


def _is_borrowed(part: Any) -> bool:
    return (found := origin_of(part)) is not None and found.whose == BORROWED


def _parts_beneath(name: str, checker: Checker, borrowed: dict[str, EarlierPart]) -> list[Result]:
    """Return the results of this notebook's parts that `name` runs on, and add the others to `borrowed`."""
    catalogue = checker.catalogue
    answer, shell = checker.work.answer(name, catalogue.earlier_than(name)), get_ipython()
    results = []
    for used in sorted(answer.uses) if answer else ():
        if found := origin_of(shell.user_ns.get(used)):
            borrowed[used] = found
        elif catalogue.homes[used] is catalogue.homes[name]:
            results += [checker.result(used), *_parts_beneath(used, checker, borrowed)]
        elif used not in shell.user_ns:
            # Every earlier exercise is in scope for an answer, whether or not the first cell imports it.
            shell.user_ns[used] = earlier_part(catalogue, used)
            borrowed[used] = origin_of(shell.user_ns[used]) or EarlierPart(used, "")
    return results
