"""Second runs, interrupted runs and failing runs lose nothing."""

import errno
import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from grader.errors import GraderError
from tests.support import (
    NORM,
    WRITTEN,
    command,
    grade,
    hand_in,
    nbgraders_gradebook,
    points,
    run,
    statuses,
    table,
    wrong_answer,
)

CLASS_SIZE = 30


def with_interrupts():
    # A script's background job, and so all that it starts, ignores them.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(course):
    arguments = command("grader", "grade", course.parent / "in", "--course", course)
    return subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=with_interrupts
    )


def assert_sound_and_complete(course):
    with closing(sqlite3.connect(course / "gradebook.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert [points(course, f"s{number}") for number in range(CLASS_SIZE)] == [5] * CLASS_SIZE


def test_a_second_run_regrades_only_what_changed_and_keeps_manual_marks(course):
    hand_in(course, "ann", LayerNorm=wrong_answer("LayerNorm"), **{WRITTEN: "Because."})
    hand_in(course, "bob")
    assert grade(course) == {"ann": "graded", "bob": "graded"}
    with nbgraders_gradebook(course) as gradebook:
        gradebook.find_grade(WRITTEN, NORM, NORM, "ann").manual_score = 1.5
        gradebook.find_comment(WRITTEN, NORM, NORM, "ann").manual_comment = "Good start."
        gradebook.find_grade("check-LayerNorm", NORM, NORM, "bob").manual_score = 1
        gradebook.db.commit()
    hand_in(course, "ann", **{WRITTEN: "Because."})
    assert grade(course) == {"ann": "graded", "bob": "unchanged"}
    assert (points(course, "ann"), points(course, "bob")) == (6.5, 3)
    assert statuses(course, "ann")[WRITTEN] == "marked"
    with nbgraders_gradebook(course) as gradebook:
        assert gradebook.find_comment(WRITTEN, NORM, NORM, "ann").comment == "Good start."


def test_a_worse_second_hand_in_is_flagged_and_the_first_is_kept(course):
    first = hand_in(course, "ann", **{WRITTEN: "Because."}).read_bytes()
    grade(course)
    hand_in(course, "ann", LayerNorm=wrong_answer("LayerNorm"), **{WRITTEN: "Because not."})
    grade(course)
    notes = table(course / "handins.csv")[0]["notes"]
    assert "check: the points for code fell from 5 to 2: LayerNorm passed before" in notes
    assert [path.read_bytes() for path in course.glob("replaced/ann/*")] == [first]


def test_a_fault_of_the_grader_is_said_to_be_one_and_is_tried_again(course, monkeypatch):
    hand_in(course, "ann")
    grade(course)
    hand_in(course, "ann", LayerNorm=wrong_answer("LayerNorm"))
    hand_in(course, "bob")
    with monkeypatch.context() as patch:
        patch.setattr("grader.checking.checker.judge", lambda *_: 1 / 0)
        assert grade(course) == {"ann": "error", "bob": "error"}
    assert set(statuses(course, "ann").values()) == {"error"} and points(course, "ann") == 5
    assert {row["points"] for row in table(course / "scores.csv") if row["student"] == "bob"} == {""}
    assert "the grader failed, not the student" in table(course / "handins.csv")[0]["notes"]
    assert grade(course) == {"ann": "graded", "bob": "graded"}
    assert (points(course, "ann"), points(course, "bob")) == (2, 5)


def test_an_unreadable_second_hand_in_keeps_the_first_score_and_says_so(course):
    path = hand_in(course, "ann")
    grade(course)
    path.write_text("{")
    assert grade(course) == {"ann": "unreadable"}
    assert points(course, "ann") == 5 and "earlier hand-in is kept" in table(course / "handins.csv")[0]["notes"]


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(course, interruption):
    for number in range(CLASS_SIZE):
        hand_in(course, f"s{number}")
    process = start(course)
    while len(list(course.glob("results/*/*.json"))) < 2:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(interruption)
    assert "Traceback" not in process.communicate()[0] and process.returncode != 0
    _, alive = psutil.wait_procs(workers, timeout=30)
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []
    done = {path: path.stat().st_mtime_ns for path in course.glob("results/*/*.json")}
    assert set(grade(course).values()) == {"graded"} and 2 <= len(done) < CLASS_SIZE
    assert {path: path.stat().st_mtime_ns for path in done} == done
    assert_sound_and_complete(course)


def test_a_full_disk_stops_the_run_and_the_next_goes_on(course, monkeypatch):
    for number in range(CLASS_SIZE):
        hand_in(course, f"s{number}")
    room = iter(range(7))

    write = type(course).write_bytes

    def write_bytes(path, data):
        if path.is_relative_to(course) and next(room, None) is None:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(type(course), "write_bytes", write_bytes)
        grade(course)
    assert not list(course.rglob("*.partial"))
    assert list(course.glob("results/*/*.json")) and set(grade(course).values()) == {"graded"}
    assert_sound_and_complete(course)


def test_two_runs_at_once_on_a_new_course(tmp_path):
    course = tmp_path / "course"
    for number in range(CLASS_SIZE):
        hand_in(course, f"s{number}")
    runs = [start(course), start(course)]
    said = "".join(process.communicate()[0] for process in runs)
    assert [process.returncode for process in runs] == [0, 0], said
    assert f"{CLASS_SIZE} graded" in said and f"{CLASS_SIZE} unchanged" in said
    assert_sound_and_complete(course)


def test_without_a_sandbox_grading_works_and_says_what_is_not_protected(course, capsys):
    hand_in(course, "ann")
    grade(course, may_fork=False)
    assert points(course, "ann") == 5 and "No sandbox" in capsys.readouterr().out


def test_a_course_from_a_later_version_or_from_elsewhere_is_left_alone(course):
    hand_in(course, "ann")
    (course / "course.json").write_text(json.dumps({"format": 99, "secret": "s"}))
    (course / "policy.toml").unlink()

    def files():
        return {path: path.read_bytes() for path in course.rglob("*") if path.is_file() and path.name != ".lock"}

    before = files()
    with pytest.raises(GraderError, match="format 99"):
        grade(course)
    assert files() == before
    del before[course / "course.json"]
    (course / "course.json").unlink()
    failure = run("grader", "grade", course.parent / "in", "--course", course, check=False)
    assert failure.returncode == 2 and "without course.json" in failure.stderr
    assert files() == before
