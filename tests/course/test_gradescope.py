"""The autograder in Gradescope's folder layout. `tests/installs` runs its setup.sh too."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from grader.authoring.samples import save
from grader.checking.judge.result import Result
from grader.course.gradescope.trial import try_out
from grader.errors import GraderError
from tests.support import NORM, WRITTEN, run, solution_cell, solved, wrong_answer


def unpack_autograder(folder, *options, lesson="7"):
    said = run("grader", "gradescope", folder / "autograder.zip", "--lesson", lesson, *options).stdout
    root = folder / "autograder"
    with zipfile.ZipFile(folder / "autograder.zip") as archive:
        archive.extractall(root / "source")
    shutil.copy(root / "source" / "run_autograder", root)
    (root / "run_autograder").chmod(0o755)
    (root / "results").mkdir()
    return root, said


def submit(root, files):
    shutil.rmtree(root / "submission", ignore_errors=True)
    (root / "submission").mkdir()
    for name, notebook in files.items():
        save(notebook, root / "submission" / name)
    subprocess.run([root / "run_autograder"], check=True, cwd="/", env={"PATH": "/usr/bin:/bin"})
    return json.loads((root / "results" / "results.json").read_bytes())


@pytest.fixture(scope="module")
def root(new_course, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradescope")
    course = shutil.copytree(new_course, folder / "course")
    (course / "policy.toml").write_text("[points]\nlayer_norm_numpy = 4")
    root, said = unpack_autograder(folder, "--course", course)
    assert "the autograder 7 points, and manual grading 2" in said
    (root / "source" / "venv").symlink_to(Path(sys.prefix))
    return root


def test_results_have_gradescopes_form_and_the_courses_points(root):
    notebook = solved(LayerNorm=wrong_answer("LayerNorm", "eps-outside-root"), **{WRITTEN: "Because."})
    results = submit(root, {"final (1).ipynb": notebook})
    assert results["score"] == 4 and "final (1).ipynb" in results["output"]
    found = [(t["name"], t["score"], t["max_score"], t["status"], t["visibility"]) for t in results["tests"]]
    assert found == [("layer_norm_numpy", 4, 4, "passed", "visible"), ("LayerNorm", 0, 3, "failed", "visible")]
    assert "what stands under the root" in results["tests"][1]["output"]


def test_the_verdict_is_that_of_the_code_as_it_runs_and_a_missing_package_is_named(root):
    renamed = solution_cell("layer_norm_numpy").replace("def layer_norm_numpy", "def v2") + "\nlayer_norm_numpy = v2"
    needy = "import my_layers\nclass LayerNorm(my_layers.Norm): pass"
    results = submit(root, {"a.ipynb": solved(layer_norm_numpy=renamed, LayerNorm=needy)})
    assert results["score"] == 4 and "my_layers" in results["output"] and "my_layers" in results["tests"][1]["output"]


def test_the_wrong_lesson_and_an_unreadable_file_are_explained(root):
    results = submit(root, {"a.ipynb": solved("00_start"), "b.ipynb": {"no": "cells"}})
    assert results["score"] == 0 and f"No readable notebook of {NORM}" in results["output"]
    assert "a.ipynb: 00_start" in results["output"] and "has no cells" in results["output"]


def test_the_set_up_ends_with_a_trial_that_a_broken_image_fails(root, monkeypatch):
    assert "gradescope.trial" in (root / "source" / "setup.sh").read_text().splitlines()[-1]
    assert "each of the 2 solutions passes" in try_out(root / "source")
    monkeypatch.setattr("grader.checking.checker.judge", lambda exercise, *_: Result(exercise.name, "passed", "fine"))
    with pytest.raises(GraderError, match="does not grade wrong answers as wrong"):
        try_out(root / "source")
