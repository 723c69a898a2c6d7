"""The picture of runs and laws keeps the fitted runs apart from those left out."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

from grader.lessons.scaling_plots import runs_and_laws


@pytest.fixture
def draw(monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gca()))

    def lines(**options):
        runs_and_laws("runs", torch.tensor([400, 100]), [3, 4], {"law": lambda n: 2 + (400 / n) ** 0.5}, **options)
        return {line.get_label(): line.get_xydata() for line in shown[-1].lines}

    return lines


def test_runs_left_out_are_drawn_apart_and_the_law_reaches_past_them(draw):
    lines = draw(left_out={6400: 2.3})
    assert lines["runs in the fit"].tolist() == [[400, 3], [100, 4]]
    assert lines["runs left out"].tolist() == [[6400, 2.3]]
    sizes, losses = lines["law"].T
    assert sizes.min() < 100 and sizes.max() > 6400
    assert np.interp(6400, sizes, losses) == pytest.approx(2.25, abs=1e-3)


def test_the_law_can_be_drawn_far_beyond_the_runs(draw):
    assert draw()["law"][:, 0].max() < 1000
    lines = draw(up_to=1e8)
    assert lines["law"][:, 0].max() > 1e8
    assert "runs left out" not in lines
