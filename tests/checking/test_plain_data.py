"""What a failed check shows when the inputs are strings, lists and dicts."""

import ast

from grader.authoring.bank import edited
from tests.support import result_of, solution, solution_cell, wrong_answer


def test_the_case_is_written_out_so_that_it_can_be_tried():
    result = result_of("apply_merges", wrong_answer("apply_merges", "only-one-merge"))
    assert result.headline.startswith("wrong length of result")
    given = {line.split(" = ")[0]: ast.literal_eval(line.split(" = ")[1]) for line in result.details if " = " in line}
    assert f"result should be {solution('apply_merges')(**given)}" in result.details
    assert any(line.startswith("result is (") for line in result.details)


def test_a_huge_result_and_tensors_are_not_written_out():
    huge = result_of("merge_pair", "def merge_pair(ids, pair, new_id):\n    return ids * 1000")
    assert "ids = (" in str(huge) and len(str(huge)) < 600
    assert "x = " not in str(result_of("LayerNorm", wrong_answer("LayerNorm")))


def test_two_mistakes_are_both_named():
    code = edited(solution_cell("train_bpe"), ["best = min(", "best = next(", "256 + number", "257 + number"])
    assert set(result_of("train_bpe", code).mistake.split("+")) == {"tie-to-first-seen", "ids-start-at-257"}
