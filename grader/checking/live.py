"""What a running notebook calls: `check`, `ready` and `progress`."""

from pathlib import Path
from textwrap import fill
from typing import Any

from IPython import get_ipython
from IPython.display import display

from grader.checking.examiner import Examiner
from grader.checking.extract import Work
from grader.checking.folder import Folder
from grader.checking.full_width import explain_in_kernel
from grader.checking.history import CELLS
from grader.checking.in_process import observe_here
from grader.checking.judge import judge
from grader.checking.overview import overview, overview_as_html
from grader.checking.reference import public_reference
from grader.checking.result import Result
from grader.checking.supplied import Supplied, supplied, supply
from grader.errors import GraderError
from grader.exercises import EXERCISES, LESSONS, earlier_than
from grader.language import _
from grader.lessons import plots

if _shell := get_ipython():
    _shell.events.register("post_run_cell", explain_in_kernel)


class CheckFailed(AssertionError):
    """A check that did not pass. Its `result` has the status and the mistake."""

    def __init__(self, result: Result) -> None:
        super().__init__(str(result))
        self.result = result

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return self.result.lines()


def check(answer: Any) -> None:
    """Check an exercise's function or class against the reference tensors, and say how it went.

    In a notebook, a failure is shown as an error without being raised, so nbgrader and nbval see it and
    "Run All" goes on. Anywhere else it raises CheckFailed.
    """
    __tracebackhide__ = True
    result = _result(answer, _examiner())
    shell = get_ipython()
    if result.passed:
        print(result)
    elif hasattr(shell, "kernel"):
        shell.showtraceback((CheckFailed, CheckFailed(result), None))
        if result.picture:
            plots.expected_and_yours(*result.picture)
    else:
        raise CheckFailed(result)


def ready(*parts: Any) -> bool:
    """Say whether an experiment can run on these exercises. If not, print which one it waits for."""
    examiner = _examiner()
    borrowed: dict[str, Supplied] = {}
    results = []
    for part in parts:
        if found := supplied(part):
            borrowed[found.name] = found
        else:
            results.append(_result(part, examiner))
            results += _parts_beneath(results[-1].exercise, examiner, borrowed)
    by_name = {result.exercise: result for result in results}
    waiting = [name for name, result in by_name.items() if not result.usable]
    waiting += [
        _("{name} (in {lesson})").format(name=name, lesson=EXERCISES[name].lesson)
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
    if owners := sorted({found.whose for found in borrowed.values()}, reverse=True):
        groups = (
            _(whose).format(names=", ".join(n for n, f in borrowed.items() if f.whose == whose)) for whose in owners
        )
        print(fill(_("From earlier lessons: {parts}.").format(parts="; ".join(groups)), 90, subsequent_indent="  "))
    return True


def progress() -> None:
    """Show how far the saved notebooks in this folder are, lesson by lesson."""
    folder = Folder(Path.cwd(), observe_here)
    results = {
        lesson: [folder.examiner(lesson).verdict(exercise.name).result for exercise in exercises]
        for lesson, exercises in LESSONS.items()
    }
    if hasattr(get_ipython(), "kernel"):
        display({"text/plain": overview(results), "text/html": overview_as_html(results)}, raw=True)
    else:
        print(overview(results))


def _examiner() -> Examiner:
    """Return an examiner for the cells that this kernel has run, so that a check here is the one in grading."""
    return Folder(Path.cwd(), observe_here).examine(Work(list(CELLS), history=True))


def _name_of(answer: Any) -> tuple[str, bool]:
    """Return the exercise that `answer` is meant for, and whether the notebook holds it under that name."""
    shell = get_ipython()
    held = [name for name in EXERCISES if shell and name in shell.user_ns and shell.user_ns[name] is answer]
    own_name = getattr(answer, "__name__", type(answer).__name__)
    if held:
        return own_name if own_name in held else held[-1], True
    if own_name not in EXERCISES or not hasattr(answer, "__name__"):
        raise GraderError(
            _(
                "This {own_name} is not an exercise. Pass the function or class itself, under its name in the "
                "task, without calling it: check(softmax)."
            ).format(own_name=own_name)
        )
    return own_name, False


def _result(answer: Any, examiner: Examiner) -> Result:
    name, held = _name_of(answer)
    if supplied(answer):
        return Result(name, "unanswered", _("not attempted yet in this notebook"))
    if held and examiner.work.definitions(name):
        return examiner.verdict(name).result
    exercise, reference = EXERCISES[name], public_reference(name)
    result = judge(exercise, observe_here(answer, exercise, reference.cases), reference)
    return Result(name, "unanswered", _("not attempted yet")) if result.mistake == "unfinished" else result


def _parts_beneath(name: str, examiner: Examiner, borrowed: dict[str, Supplied]) -> list[Result]:
    """Return the results of this notebook's parts that `name` runs on, and add the others to `borrowed`."""
    answer, shell = examiner.work.answer(name, earlier_than(name)), get_ipython()
    results = []
    for used in sorted(answer.uses) if answer else ():
        if found := supplied(shell.user_ns.get(used)):
            borrowed[used] = found
        elif EXERCISES[used].lesson == EXERCISES[name].lesson:
            results += [examiner.verdict(used).result, *_parts_beneath(used, examiner, borrowed)]
        elif used not in shell.user_ns:
            # Every earlier exercise is in scope for an answer, whether or not the first cell imports it.
            shell.user_ns[used] = supply(used)
            borrowed[used] = supplied(shell.user_ns[used]) or Supplied(used, "")
    return results
