"""Stopped at any point, a run that is given again leaves what an unbroken run leaves."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from grader.authoring.samples import save
from grader.course.grading.one_notebook import NotebookGrader
from grader.course.store.gradebook import Gradebook
from tests.course.classroom import FILE, LATE_POLICY, doubts, download, set_policy
from tests.support import WRITTEN, batch, give_mark, solved, wrong_answer

WORSE = solved(LayerNorm=wrong_answer("LayerNorm"))
# Runs the command, and dies just before the file with this name takes its place.
KILLED = """
import os, pathlib, signal, sys
from grader.cli import main
replace, last = pathlib.Path.replace, sys.argv.pop(1)
pathlib.Path.replace = lambda a, b: os.kill(os.getpid(), signal.SIGKILL) if b.name == last else replace(a, b)
main()
"""


@pytest.fixture(scope="module")
def term(new_course, tmp_path_factory):
    """A graded and marked class, its second download, and what grading that in one go leaves."""
    before = shutil.copytree(new_course, tmp_path_factory.mktemp("term") / "before")
    set_policy(before, LATE_POLICY)
    download(before, {f"ann/{FILE}": solved(**{WRITTEN: "So."}), f"bob/{FILE}": WORSE, f"cy/{FILE}": solved()}, "first")
    give_mark(before, "ann", 2)
    give_mark(before, "bob", 1, cell="check-LayerNorm")
    second = {
        "ann/a.ipynb": WORSE,
        "bob/a.ipynb": solved(),
        "cy/a.ipynb": {},
        "di/a.ipynb": solved(),
        "di/b.ipynb": WORSE,
    }
    for name, notebook in second.items():
        save(notebook, before.parent / "second" / name)
    unbroken = copy_of(before)
    batch(unbroken).grade(before.parent / "second")
    assert {doubt["kind"] for doubt in doubts(unbroken)} == {"fell", "mark", "unreadable", "file", "time"}
    return before, before.parent / "second", state(unbroken)


def copy_of(before):
    shutil.rmtree(before.with_name("course"), ignore_errors=True)
    return shutil.copytree(before, before.with_name("course"), copy_function=link_or_copy)


def link_or_copy(source, target):
    # The gradebook alone is changed in place.
    return shutil.copy2(source, target) if source.endswith((".db", ".lock")) else os.link(source, target)


def state(course):
    found = {}
    for path in sorted(filter(Path.is_file, course.rglob("*"))):
        name = path.relative_to(course).as_posix()
        if not name.startswith(("source/", "release/", "editions/", "gradebook.db")):
            text = re.sub(r'"seen": "[^"]*"|<!-- \w+ -->', "", path.read_text(encoding="utf-8"))
            found.setdefault("changes" if name.startswith("changes/") else name, []).append(text)
    return found


def test_a_stop_at_each_write(term, monkeypatch):
    before, second, unbroken = term
    left, graded, grade = [0], {}, NotebookGrader.grade

    def grade_once(grader, observer, task):
        # The checks are not what is stopped here, and would take most of the time.
        if (key := (task.student, task.path.read_bytes())) not in graded:
            graded[key] = grade(grader, observer, task)
        record, copies = deepcopy(graded[key])
        return replace(record, arrival=task.arrival), copies

    def failing(write):
        def unless_full(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(*arguments)

        return unless_full

    monkeypatch.setattr(NotebookGrader, "grade", grade_once)
    for owner, name in ((Path, "replace"), (Gradebook, "save_scores"), (Gradebook, "save_lateness")):
        monkeypatch.setattr(owner, name, failing(getattr(owner, name)))
    for writes in count():
        course, left[0] = copy_of(before), writes
        try:
            batch(course).grade(second)
            break
        except OSError:
            left[0] = 10**6
        batch(course).grade(second)
        assert state(course) == unbroken, f"stopped after {writes} writes"
    assert writes > 25


@pytest.mark.parametrize("last", [FILE, "report.html"])
def test_a_kill_leaves_no_draft_and_no_temporary_folder(term, tmp_path, monkeypatch, last):
    before, second, unbroken = term
    arguments = [sys.executable, "-c", KILLED, last, "grade", second, "--course", course := copy_of(before)]
    done = subprocess.run(arguments, env=os.environ | {"TMPDIR": str(tmp_path)})
    abandoned = list(tmp_path.glob("grader-*"))
    assert done.returncode == -signal.SIGKILL and abandoned and list(course.rglob(".*.partial"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    batch(course).grade(second)
    assert state(course) == unbroken and not any(map(Path.exists, abandoned))
