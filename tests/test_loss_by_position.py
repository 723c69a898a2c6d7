"""The measurement behind lesson 14's "train short, test long"."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from grader.lessons.language_model import loss_by_position, validation_loss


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


@pytest.mark.parametrize("max_tokens", [None, 70])
def test_the_mean_is_the_validation_loss(max_tokens):
    torch.manual_seed(0)
    model, ids = nn.Embedding(5, 5), torch.randint(5, (200,))
    mean = loss_by_position(model, ids, 7, max_tokens).mean().item()
    assert mean == pytest.approx(validation_loss(model, ids, 7, max_tokens))
