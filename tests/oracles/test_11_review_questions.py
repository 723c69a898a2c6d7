"""The review questions against torch.nn, autograd and hand-worked numbers, and the lesson's helpers."""

import pytest
import torch
from torch import nn

from grader.lessons import review
from tests.support import solution


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_q1_predicts_torchs_attention_on_the_reordered_input():
    layer = nn.MultiheadAttention(8, 2, batch_first=True)
    x, order = torch.randn(3, 5, 8), torch.tensor([3, 0, 4, 2, 1])

    def run(x):
        return layer(x, x, x, average_attn_weights=False)

    torch.testing.assert_close(solution("q1")(*run(x), order), run(x[:, order]))


def test_q2_is_the_trace_of_the_softmax_jacobian_at_the_measured_spread():
    std = 1.5
    spread = (std * torch.randn(200_000, 6) * std * torch.randn(200_000, 6)).sum(-1).std()
    q, k = std * torch.randn(3, 6), std * torch.randn(5, 6)
    for got, divisor in zip(solution("q2")(q, k, std), (1, spread), strict=True):
        traces = [torch.func.jacrev(lambda s: s.softmax(0))(row).trace() for row in q @ k.T / divisor]
        torch.testing.assert_close(got, torch.stack(traces), atol=0.01, rtol=0)


@pytest.mark.parametrize(("d_model", "n_heads"), [(512, 8), (96, 12), (7, 1)])
def test_q3_gives_the_widths_of_torchs_attention(d_model, n_heads):
    layer = nn.MultiheadAttention(d_model, n_heads)
    assert solution("q3")(d_model, n_heads) == (layer.head_dim, layer.out_proj.out_features)


def test_q3_refuses_uneven_heads():
    with pytest.raises(ValueError, match="4 heads"):
        solution("q3")(6, 4)


def test_q4_on_one_unmasked_layer_equals_that_layer_under_a_causal_mask():
    embed, layer = nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    ids = torch.randint(9, (3, 6))
    masked = layer(embed(ids), src_mask=nn.Transformer.generate_square_subsequent_mask(6))
    torch.testing.assert_close(solution("q4")(nn.Sequential(embed, layer), ids), masked)


def test_q5_gives_the_context_of_a_bilinear_score():
    score = nn.Bilinear(4, 6, 1, bias=False)
    s, h = torch.randn(2, 3, 4), torch.randn(2, 5, 6)
    e = score(s[:, :, None].expand(2, 3, 5, 4), h[:, None].expand(2, 3, 5, 6)).squeeze(-1)
    got = nn.functional.scaled_dot_product_attention(*solution("q5")(s, h, score.weight[0]))
    torch.testing.assert_close(got, e.softmax(-1) @ h)


def test_q6_is_torchs_rnn_followed_by_a_matrix():
    rnn = nn.RNN(4, 7, nonlinearity="relu", bias=False, batch_first=True)
    x, w2 = torch.randn(2, 5, 4), torch.randn(7, 4)
    torch.testing.assert_close(solution("q6")(x, rnn.weight_ih_l0.T, w2, rnn.weight_hh_l0.T), rnn(x)[0] @ w2)


def test_q7_by_hand_and_at_both_ends():
    q7 = solution("q7")
    assert q7(4, 2).int().tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]
    assert torch.equal(q7(5, 0), nn.Transformer.generate_square_subsequent_mask(5) == 0)
    assert q7(5, 5).all()


def test_influence_has_outputs_in_rows_and_inputs_in_columns():
    moves = review.influence(lambda x: x.roll(1, dims=1), torch.randn(4, 3, 2))
    assert (moves > 0).int().tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_write_continues_from_the_last_position():
    def count_up(ids):
        return 100.0 * nn.functional.one_hot(ids + 1, 10)

    assert review.write(count_up, torch.tensor([[7, 2]]), length=5) == [7, 2, 3, 4, 5]


def test_sharpest_head_picks_the_peaked_one_and_leaves_the_model_as_it_was():
    class TwoHeads(nn.Module):
        def forward(self, ids):
            return ids, torch.stack([torch.full((3, 3), 1 / 3), torch.eye(3)]).expand(len(ids), 2, 3, 3)

    model = TwoHeads()
    assert torch.equal(review.sharpest_head(model, model, torch.zeros(4, 3)), torch.eye(3))
    assert "forward" not in vars(model)
