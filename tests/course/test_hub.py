"""A JupyterHub: one package for everybody, without solutions, and each lesson fetched into a folder of its own."""

import json
import re

from grader.authoring.samples import save
from grader.course.handout.contents import Handout
from grader.course.store.policy import Policy
from tests.support import CATALOGUE, LESSONS, right_answers, run, wrong_answer

ATTENTION, HEADS = "02_attention", "04_multi_head_attention"


def files_in(folder):
    # Python writes its caches only where it may.
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_fetch_check_validate_and_add_solutions(course, tmp_path):
    shared, home, exchange = tmp_path / "shared", tmp_path / "home/ann", tmp_path / "exchange"
    Handout(CATALOGUE, list(LESSONS), [], "en", Policy()).write(shared)
    # An installed package has no manifest beside it.
    (shared / ".handout.json").unlink()
    before = files_in(shared)
    for folder in (home, exchange):
        folder.mkdir(parents=True)
    through = ["--CourseDirectory.course_id=cs480", f"--Exchange.root={exchange}"]
    own = {"XDG_DATA_HOME": "", "XDG_CACHE_HOME": "", "GRADER_CACHE": ""}
    as_student = {"env": {"HOME": str(home), "PYTHONPATH": str(shared), **own}, "check": False}
    for lesson, changes in ((ATTENTION, {}), (HEADS, {"merge_heads": wrong_answer("merge_heads")})):
        run("nbgrader", "release_assignment", lesson, *through, cwd=course)
        run("nbgrader", "fetch_assignment", lesson, *through, cwd=home)
        notebook = json.loads((path := home / lesson / f"{lesson}.ipynb").read_bytes())
        assert ".ipynb)" not in "".join(notebook["cells"][-1]["source"])
        answers = right_answers(lesson) | changes
        for cell in notebook["cells"]:
            cell["source"] = answers.get(cell["id"], cell["source"])
            if cell["id"] in CATALOGUE.lessons[lesson].outline.written:
                cell["source"] = "In words."
        save(notebook, path)
    here = home / HEADS
    assert "Passed" in (said := run("grader", "check", cwd=here, **as_student).stdout)
    failing = re.findall(r"✗ (\w+)", said)
    assert failing == ["merge_heads", "MultiHeadAttention"] and "builds on merge_heads" in said
    validated = run("nbgrader", "validate", f"{HEADS}.ipynb", cwd=here, **as_student).stdout
    assert "FAILED ON 2 CELL" in validated and re.findall(r"✗ (\w+)", validated) == failing
    run("grader", "release", tmp_path / "solutions.zip", "--lessons", "4")
    assert run("grader", "update", tmp_path / "solutions.zip", cwd=home, **as_student).returncode == 0
    assert "transpose" in run("grader", "solution", "merge_heads", cwd=home, **as_student).stdout
    assert re.findall(r"✗ (\w+)", run("grader", "submit", "4", cwd=home, **as_student).stdout) == ["merge_heads"]
    assert files_in(shared) == before
