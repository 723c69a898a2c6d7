"""The multiple-choice self-checks: what a student may type, and that the replies fit the lesson's choices."""

import re

import pytest
import torch

from grader.lessons.self_checks import REPLIES, self_check
from tests.support import read_lesson


@pytest.fixture
def reply(capsys):
    def ask(*args):
        assert self_check(*args) is None
        printed = capsys.readouterr()
        assert printed.err == ""
        return printed.out

    return ask


@pytest.mark.parametrize("choice", ["c", "C", "ｃ", "Ｃ", " c ", "　ｃ　", "(c)", "（Ｃ）", "c.", "「c」"])
def test_every_spelling_of_the_right_letter_counts(reply, choice):
    assert reply(1, choice).startswith("✓ Yes, (c).")


@pytest.mark.parametrize("choice", ["?", "？", "", " ", "e", "ac", "a, c", "し", None, ..., 3, ["c"], torch.ones(2)])
def test_anything_but_one_offered_letter_is_asked_to_choose(reply, choice):
    assert reply(1, choice).startswith("Choose one: put a, b, c or d")


def test_a_choice_left_out_is_asked_for(reply):
    assert reply(1).startswith("Choose one")


@pytest.mark.parametrize("question", [0, 8, "a", None, [1]])
def test_an_unknown_question_is_explained(reply, question):
    assert "number of the question, 1 to 7" in reply(question, "a")


@pytest.mark.parametrize("question", REPLIES)
def test_one_letter_is_right_and_the_others_say_why_they_tempt_and_where_to_look(reply, question):
    replies = [reply(question, letter) for letter in "abcd"]
    wrong = [text for text in replies if not text.startswith("✓")]
    assert len(set(wrong)) == 3
    assert all(text.startswith("Not (") and "Tempting, because" in text and "Look " in text for text in wrong)


def test_the_lesson_offers_the_letters_that_have_replies_and_has_chosen_none():
    cells = read_lesson("11_review_questions").cells
    offered = {
        int(call[1]): re.findall(r"^- \((\w)\) ", before.source, re.MULTILINE)
        for before, cell in zip(cells, cells[1:], strict=False)
        if (call := re.fullmatch(r'self_check\((\d), choice="\?"\)', cell.source))
    }
    assert offered == {question: list(replies.to) for question, replies in REPLIES.items()}
