"""What users stored in format 1 still opens whole. `stored/README.md` describes the samples."""

import shutil

import pytest

from grader.course.handout import Handout
from grader.course.policy import Policy
from grader.lessons.language_model import validation_loss
from tests.support import NORM, ROOT, batch, run, table
from tests.test_training_run import TINY, new_run

STORED = ROOT / "tests" / "stored" / "format-1"


def unpacked(name, tmp_path):
    shutil.unpack_archive(STORED / f"{name}.zip", tmp_path / name)
    return tmp_path / name


def test_a_course_keeps_its_scores_marks_and_roster_through_a_regrade(tmp_path):
    course = unpacked("course", tmp_path)
    before = table(course / "scores.csv")
    for output in ("scores.csv", f"feedback/ann/{NORM}.html"):
        (course / output).unlink()
    batch(course).regrade([NORM])
    assert table(course / "scores.csv") == before
    assert "a batch of one" in (course / "feedback" / "ann" / f"{NORM}.html").read_text(encoding="utf-8")
    assert not (course / "replaced").exists()
    run("grader", "export", tmp_path / "grades.csv", "--partial", "--course", course)
    totals = {row["student"]: row["total"] for row in table(tmp_path / "grades.csv")}
    assert totals == {"Ann Example": "7.5", "山田 花子": "1.8", "Cy Absent": ""}


@pytest.mark.parametrize("student, status, passed", [("ann", 0, " 2/2 "), ("hanako", 1, " 1/2 ")])
def test_a_filled_in_notebook_gets_the_same_results(tmp_path, student, status, passed):
    done = run("grader", "check", unpacked("course", tmp_path) / "submitted" / student / NORM, check=False)
    assert done.returncode == status and passed in done.stdout


def test_a_handout_folder_takes_a_later_handout(tmp_path):
    update = Handout([NORM], [], "en", Policy(points={"LayerNorm": 9})).write(unpacked("handout", tmp_path))
    assert f"notebooks/{NORM}.ipynb" in update.replaced and not update.kept and not update.set_aside


def test_a_checkpoint_has_its_weights_and_trains_on():
    training = new_run(seed=1, text="the cat sat on the mat. " * 100)
    training.load(STORED / "run.safetensors")
    at_step_7 = validation_loss(training.model, training.held_out_ids, TINY.max_len)
    assert training.step == 7 and at_step_7 == pytest.approx(2.19019, abs=1e-4)
    training.train()
    assert training.step == TINY.steps and training.curve[-1][2] < at_step_7
