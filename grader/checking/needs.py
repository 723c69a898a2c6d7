"""What an answer needs from outside its notebook. The student is warned at the check, and the instructor in grading."""

import re
from dataclasses import replace

from grader.checking.extract.work import Answer
from grader.checking.judge.result import Result
from grader.language import _
from grader.rules import Rules


def with_needs(result: Result, answer: Answer, rules: Rules) -> Result:
    missing = (
        re.findall(r"No module named '(\w+)", " ".join(result.details)) if result.mistake == "needs-package" else []
    )
    notes, doubts = [], []
    for name in sorted({name for name in answer.imports if not rules.allows(name)} - set(missing)):
        warning = _(
            "this needs `{name}`, which grading may not have. If it is a file of yours, copy its code into the "
            "notebook. If it is a package, do without it, or ask your instructor to allow it."
        )
        notes.append(warning.format(name=name))
        doubts.append(("package", f"{answer.name} imports {name}, which is not among the policy's packages"))
    for name in missing:
        doubts.append(("package", f"{answer.name} could not run without {name}, a package or file that is not here"))
    if answer.reads_a_file and result.mistake != "needs-file":
        notes.append(_("this reads a file, and grading has only the notebook. Compute those values in the notebook."))
    if answer.reads_a_file or result.mistake == "needs-file":
        doubts.append(("code", f"{answer.name} reads a file that is not in the notebook"))
    return replace(result, notes=(*result.notes, *notes), doubts=(*result.doubts, *doubts))
