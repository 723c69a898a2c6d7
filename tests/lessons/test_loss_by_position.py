"""The measurement behind lesson 14's "train short, test long"."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from grader.lessons.language_model import loss_by_position, windows


class CountsAtFirst(nn.Module):
    """Knows that ids count up in a ring of five, but only at the first three positions."""

    def __init__(self):
        super().__init__()
        self.certainty = nn.Parameter(torch.tensor(50.0))
        self.drop = nn.Dropout(0.5)

    def forward(self, ids):
        early = torch.arange(ids.shape[1])[:, None] < 3
        return self.drop(self.certainty * F.one_hot((ids + 1) % 5, 5) * early)


@pytest.mark.parametrize("training", [True, False])
def test_each_position_has_its_own_loss_and_the_mode_is_kept(training):
    model = CountsAtFirst().train(training)
    assert_close(loss_by_position(model, torch.arange(200) % 5, 7), torch.tensor([0.0] * 3 + [math.log(5)] * 4))
    assert model.training == training


def test_a_limit_on_the_tokens_keeps_windows_from_all_over_the_text():
    inputs, labels = windows(torch.arange(101), 10, max_tokens=40)
    assert inputs[:, 0].tolist() == [0, 30, 60, 90] and torch.equal(labels, inputs + 1)
