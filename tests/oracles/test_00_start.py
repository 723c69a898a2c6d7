import numpy as np
import torch

from grader.checking.judge.decide import judge
from grader.checking.observe.in_process import observe_here
from grader.paths import SOLUTIONS
from tests.support import EXERCISES, public_reference, solution


def test_count_vectors_counts_the_tokens_of_all_sentences():
    assert solution("count_vectors")(torch.zeros(2, 3, 4)) == 6


def test_stretch_rows_agrees_with_interpolation():
    x = torch.randn(3, 5, dtype=torch.float64)
    expected = np.array([np.interp(row, (row.min(), row.max()), (0, 1)) for row in x.numpy()])
    np.testing.assert_allclose(solution("stretch_rows")(x), expected, atol=1e-12)
    assert solution("stretch_rows")(torch.tensor([2.0, 4, 10])).tolist() == [0, 0.25, 1]


def test_deal_cards_gives_the_hands_of_the_task():
    assert solution("deal_cards")(torch.arange(10, 16)[None], 2).tolist() == [[[10, 12, 14], [11, 13, 15]]]


def test_polynomial_agrees_with_numpy():
    model, x = solution("LearnedPolynomial")(3).double(), torch.linspace(-2, 2, 9, dtype=torch.float64)
    model.coefficients.data = torch.tensor([1.0, -0.5, 2, 0.25], dtype=torch.float64)
    np.testing.assert_allclose(model(x).detach(), np.polyval([0.25, 2, -0.5, 1], x.numpy()))


def test_gradient_at_agrees_with_calculus():
    x = torch.tensor([2.0, 5.0])
    assert solution("gradient_at")(lambda w: w[0] ** 2 + 3 * w[1], x).tolist() == [4, 3]
    assert not x.requires_grad


def test_nudge_logits_agrees_with_the_closed_form():
    logits, labels = torch.randn(4, 3), torch.tensor([0, 2, 2, 1])
    expected = logits - 0.7 * (logits.softmax(-1) - torch.eye(3)[labels]) / 4
    torch.testing.assert_close(solution("nudge_logits")(logits, labels, 0.7), expected)


def test_the_lesson_quotes_a_real_failure():
    exercise, reference = EXERCISES["count_vectors"], public_reference("count_vectors")
    result = judge(exercise, observe_here(lambda x: x.numel(), exercise, reference.cases), reference)
    quoted = "".join(f"# {line}\n" for line in result.lines())
    assert quoted in (SOLUTIONS / "00_start.py").read_text(encoding="utf-8")
