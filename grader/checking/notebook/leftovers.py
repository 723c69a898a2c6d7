"""Where a kernel and its notebook have come apart. Grading sees only the notebook, so the student hears of it now."""

import os
import re
from dataclasses import replace
from pathlib import Path

from IPython import get_ipython

from grader.checking.checker import not_python
from grader.checking.extract.notebook_file import NotANotebook
from grader.checking.extract.program import Step
from grader.checking.extract.work import Answer, Work
from grader.checking.judge.result import Result
from grader.checking.notebook.history import RUNS, still_there
from grader.checking.saved_notebooks import SavedNotebook, read_notebook
from grader.checking.work_folder import WorkFolder
from grader.language import _, current_language


def with_leftovers(result: Result, history: Work, folder: WorkFolder) -> Result:
    """Return the result of an answer that the kernel holds, in the light of what its notebook holds now."""
    name, answer, catalogue = result.exercise, result.answer, folder.catalogue
    broken = history.syntax_error(name)
    if answer is None or not (result.passed or broken):
        return result
    saved = _saved_notebook(answer, history, folder)
    top_down = saved.work(catalogue) if saved else None
    if broken:
        own, other = RUNS[answer.cell], RUNS[broken[0]]
        in_two_cells = own.cell_id != other.cell_id and own in still_there()
        both_saved = saved and {own.source, other.source} <= {cell.source for cell in saved.cells}
        if not (result.passed and (in_two_cells or both_saved)):
            return not_python(name, broken[1])
    steps = _in_force(answer)
    if gone := _gone(steps, name, saved, top_down, folder):
        note = _(
            "this passes thanks to `{code}`, which is no longer in the notebook. Grading has only the notebook: put "
            "it back, and save. To see what grading sees, restart the kernel and run all cells."
        )
        return replace(result, notes=(*result.notes, note.format(code=gone[0].text.splitlines()[0][:80])))
    if top_down and (failed := _failure_from_the_top(steps, name, top_down, folder)):
        note = _(
            "this passes here, but not when the saved notebook is run from the top, as in grading: {headline}. "
            "Restart the kernel and run all cells to see why."
        )
        return replace(result, notes=(*result.notes, note.format(headline=failed.headline)))
    return result


def _saved_notebook(answer: Answer, history: Work, folder: WorkFolder) -> SavedNotebook | None:
    """Return this kernel's notebook as it was last saved, if the front end names it or it can be known."""
    lesson = folder.catalogue.homes[answer.name].name
    named = get_ipython().user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    try:
        saved = read_notebook(folder.path / (Path(named).name if named else f"{lesson}.ipynb"), lesson)
    except NotANotebook:
        return None
    # A kernel keeps the name that its notebook had at the start, so that alone proves nothing.
    versions = {history.text_at(place) for place in history.attempts(answer.name)}
    return saved if versions & saved.work(folder.catalogue).texts() else None


def _in_force(answer: Answer) -> list[Step]:
    """Return the last step that gave each name or attribute its value."""
    last = {target: step for step in answer.core for target in step.binds or re.split(r"[=(]", step.text)[:1]}
    kept = set(last.values())
    return [step for step in answer.core if step in kept]


def _gone(
    steps: list[Step], name: str, saved: SavedNotebook | None, top_down: Work | None, folder: WorkFolder
) -> list[Step]:
    lesson, language = folder.catalogue.homes[name].name, current_language()
    # Grading puts back the lesson's own cells.
    given = SavedNotebook(folder.path, lesson, [], language, language).work(folder.catalogue).texts()
    run_last = Work([run.source for run in still_there()]).texts()
    on_disk, saved_at = (top_down.texts(), saved.path.stat().st_mtime) if saved and top_down else (set(), 0.0)

    def is_gone(step: Step) -> bool:
        run = RUNS[step.cell]
        # A cell that ran after the last save may simply be new. Only a front end that names its cells can tell.
        unsaved = bool(saved) and step.text not in on_disk and (saved_at > run.at or not run.cell_id)
        return step.text not in run_last or (unsaved and (name not in step.binds or saved_at > run.at))

    return [step for step in steps if step.text not in given and is_gone(step)]


def _failure_from_the_top(steps: list[Step], name: str, top_down: Work, folder: WorkFolder) -> Result | None:
    texts = [step.text for step in steps]
    answers = list(top_down.answers(name, folder.catalogue.earlier_than(name)))
    if not set(texts) <= top_down.texts() or not all(answer.repeatable for answer in answers):
        return None
    if any([step.text for step in _in_force(answer)] == texts for answer in answers):
        return None
    return None if (result := folder.checker_for(top_down).result(name)).passed else result
