"""`make changed` chooses tests that exist, and the right ones."""

import pytest

from scripts.changed import CLOSEST, ROOT, plan


def test_every_path_in_the_table_exists():
    named = [*CLOSEST, *(test for tests in CLOSEST.values() for test in tests.split())]
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize(
    "file",
    [
        "solutions/02_attention.py",
        "solutions/variants/02_attention.toml",
        "grader/exercises/lesson_02_attention.py",
        "notebooks/ja/02_attention.ipynb",
    ],
)
def test_a_lesson_s_file_proves_that_lesson(file):
    lessons, tests = plan([file])
    assert lessons == ["02"] and "tests/oracles/test_02_attention.py" in tests


def test_the_closest_folder_wins_and_no_test_runs_twice():
    assert plan(["grader/course/roster/people.py"]) == ([], ["tests/course/test_rosters.py", "tests/test_layers.py"])
    assert plan(["tests/checking/test_kernel.py", "tests/support.py"]) == ([], ["tests/checking"])
    assert plan(["LICENSE", "tests/test_deleted.py", "tests/browser/test_marking.py"]) == ([], [])
