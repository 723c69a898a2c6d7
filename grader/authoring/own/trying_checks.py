"""Running an instructor's checks for the first time, so that a mistake in them is shown with its file and line."""

import inspect
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grader.authoring.places import LessonError, line_of, line_of_answer, line_of_exercise, read_source
from grader.catalogue import Catalogue, Lesson
from grader.catalogue.checks_file import checks_files, import_checks
from grader.checking.extract.stand_ins import stand_in
from grader.checking.observe.builder import Builder
from grader.checking.observe.conditions import standard_conditions
from grader.checking.observe.in_process import time_limit
from grader.contract import Case, Draw, Exercise, Trial, Violation, describe, run_once
from grader.contract.plain import Opaque, leaves
from grader.contract.student_lines import STAND_IN_PREFIX
from grader.contract.torch_calls import TorchCalls
from grader.course.grading.cases import CPU
from grader.errors import GraderError

_SECONDS = 25
_LIST = 'EXERCISES = [Exercise("name", cases), ...]'


@contextmanager
def blaming(lesson: Lesson, name: str = "") -> Iterator[None]:
    """Turn any error into one that names the innermost line of the lesson's own files, or else the exercise's."""
    try:
        yield
    except LessonError:
        raise
    except (Exception, SystemExit) as error:
        what = str(error) if isinstance(error, Violation | GraderError) else f"{type(error).__name__}: {error}"
        raise LessonError(*_place(lesson, name, error), what.strip()) from error


def _place(lesson: Lesson, name: str, error: BaseException) -> tuple[Path, int]:
    own = {str(path): path for path in checks_files(lesson.checks)}
    if isinstance(error, SyntaxError) and error.filename in own:
        return own[error.filename], error.lineno or 1
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in own:
            return own[frame.filename], frame.lineno or 1
        if frame.filename.startswith(f"{STAND_IN_PREFIX} {name} ") and frame.line:
            # A helper's line is above the answer's.
            found = (line_of(lesson.source, re.escape(frame.line), s) for s in (line_of_answer(lesson.source, name), 1))
            lines = read_source(lesson.source).split("\n")
            return lesson.source, next((line for line in found if frame.line in lines[line - 1]), 1)
    return lesson.checks, line_of_exercise(lesson.checks, name)


def load_checks_of(lesson: Lesson) -> None:
    for path in checks_files(lesson.checks):
        if path == lesson.source:
            line = line_of(lesson.checks, r"import.*\blesson\b|\.lesson\b")
            raise LessonError(lesson.checks, line, "students get the checks, so they cannot import the solutions.")
    with blaming(lesson):
        exercises = getattr(import_checks(lesson.checks), "EXERCISES", None)
    if not isinstance(exercises, list | tuple) or not exercises or not all(isinstance(e, Exercise) for e in exercises):
        raise LessonError(lesson.checks, line_of(lesson.checks, "^EXERCISES"), f"the file needs a list: {_LIST}")
    for exercise in exercises:
        if problem := _exercise_problem(exercise, [other.name for other in exercises]):
            raise LessonError(lesson.checks, line_of_exercise(lesson.checks, str(exercise.name)), problem)


def _exercise_problem(exercise: Exercise, names: list[str]) -> str:
    if not isinstance(exercise.name, str) or not re.fullmatch(r"[A-Za-z]\w{0,49}", exercise.name, re.ASCII):
        return "an exercise's name is that of its function or class, in quotes, and of English letters, digits and _."
    if [str(name).casefold() for name in names].count(exercise.name.casefold()) > 1:
        return f"{exercise.name} is listed twice."
    if type(exercise.points) not in (int, float) or not 0 <= exercise.points <= 1000:
        return f"points is {exercise.points!r}, and must be a number from 0 to 1000."
    for option in ("banned", "returns", "probes", "properties", "no_edges"):
        if not isinstance(getattr(exercise, option), tuple | list):
            return f"{option} must be a tuple. One of a single item needs a comma, as in (item,)."
    return ""


def try_solution(catalogue: Catalogue, name: str) -> None:
    """Run the solution on one public and one hidden set of cases, with no error caught."""
    lesson, exercise, program = catalogue.homes[name], catalogue.exercise(name), stand_in(catalogue, name)
    assert program
    with blaming(lesson, name), time_limit(_SECONDS), standard_conditions(CPU):
        builder = Builder(CPU)
        solution = builder.build(program)
        for error in builder.errors:
            raise error
        kinds, results = [], []
        for hidden in (False, True):
            draw = Draw("a trial", hidden)
            cases = exercise.draw_cases(draw)
            if not cases or not all(isinstance(case, Case) for case in cases):
                raise GraderError(f"the cases of {name} must be a dict of arguments, or yield at least one Case.")
            kinds.append([case.name for case in cases])
            results += [_try_case(solution, exercise, case, draw) for case in cases if not case.raises]
        if kinds[0] != kinds[1]:
            raise GraderError(f"the cases of {name} must have the same names, whatever is drawn.")
        if not any(results):
            raise GraderError(f"the solution of {name} gives no result to compare. Is a `return` missing?")


def _try_case(solution: Any, exercise: Exercise, case: Case, draw: Draw) -> bool:
    """Return whether there is a result to compare."""
    for value in leaves([case.args, case.init, case.weights, case.extra]):
        if not isinstance(value, Tensor | bool | int | float | str | None):
            raise GraderError(
                f'the case "{case.name}" holds {describe(value)}. It can hold tensors, numbers, strings, lists, '
                "tuples and dicts. With numpy=True, the answer gets its tensors as NumPy arrays."
            )
    if inspect.isclass(solution) and case.init is None and exercise.driver is None:
        raise GraderError(f"{exercise.name} is a class, so each Case needs init={{...}}, its constructor's arguments.")
    trial = Trial(solution, exercise, case, torch.float64, TorchCalls(exercise.banned, CPU, tracking=False), draw)
    (exercise.driver or run_once)(trial)
    results = list(leaves([trial.recorded, trial.samples]))
    for value in (value for value in results if isinstance(value, Opaque)):
        raise GraderError(
            f"the solution of {exercise.name} gives {describe(value)}, and any other would pass for it. "
            "Return tensors, arrays, numbers, strings, lists, tuples or dicts, or write a driver."
        )
    return any(value is not None for value in results)
