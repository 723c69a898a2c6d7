"""A trace names the first step that differs, and `load_strictly` leaves nothing to chance."""

import copy
import math

import pytest
import torch
from torch import nn

from grader.checking.observe.builder import Builder
from grader.lessons import layer_trace
from grader.lessons.checkpoints import Misfit, load_strictly, try_a_large_vocabulary
from grader.lessons.model_files import GPT2, SMOLLM2
from tests.support import CATALOGUE, solution, variants

IDS = torch.tensor([3, 1, 4, 1, 5])
SIZES = {"MiniGPT": (11, 8, 2, 12, 3, 6), "Llama": (11, 8, 2, 1, 12, 3)}


def tiny(name="MiniGPT"):
    torch.manual_seed(0)
    return solution(name)(*SIZES[name]).eval().requires_grad_(False)


@pytest.mark.parametrize(
    "name, parameter, step",
    [
        ("MiniGPT", "positions.weight", "embedding"),
        ("MiniGPT", "layers.0.norm1.bias", "layers.0.norm1"),
        ("MiniGPT", "layers.1.attn.v_proj.weight", "layers.1.attn"),
        ("MiniGPT", "norm.weight", "norm"),
        ("Llama", "layers.1.norm2.weight", "layers.1.norm2"),
        ("Llama", "layers.2.ffn.down.weight", "layers.2.ffn"),
    ],
)
@pytest.mark.parametrize("change", [0.05, math.nan])
def test_one_changed_number_is_found_at_its_step(name, parameter, step, change):
    model = tiny(name)
    right = layer_trace.record(model, IDS)
    model.get_parameter(parameter).view(-1)[5] += change
    comparison = layer_trace.compare(model, right)
    assert comparison.first_difference == step and f"First difference: {step}," in str(comparison)


def test_a_wrong_residual_sum_shows_as_the_block_and_a_wrong_head_as_the_logits():
    model = tiny("Llama")
    right, block = layer_trace.record(model, IDS), model.layers[1].forward
    whole = copy.deepcopy(model)
    model.layers[1].forward = lambda x, mask: block(x, mask) - x
    assert layer_trace.compare(model, right).first_difference == "layers.1"
    whole.register_forward_hook(lambda _module, _ids, logits: logits.softmax(-1))
    assert layer_trace.compare(whole, right).first_difference == "logits"


@pytest.mark.parametrize("name", SIZES)
def test_every_right_way_to_write_a_model_has_the_same_trace(name):
    model = tiny(name)
    right = layer_trace.record(model, IDS)
    for variant in (variant for variant in variants(name) if variant.right):
        other = Builder(torch.device("cpu")).build(variant.program(CATALOGUE))(*SIZES[name]).eval()
        load_strictly(other, dict(model.named_parameters()))
        comparison = layer_trace.compare(other, right)
        assert comparison.first_difference is None and comparison.logit_gap < 1e-4, variant.id
        assert list(comparison.errors) == list(right.sketches), variant.id
        torch.testing.assert_close(layer_trace.attention_maps(other, IDS), layer_trace.attention_maps(model, IDS))


@pytest.mark.parametrize("release, blocks", [(GPT2, 12), (SMOLLM2, 30)])
def test_a_stored_trace_has_every_step(release, blocks):
    steps = list(layer_trace.stored(release).sketches)
    recorded = list(layer_trace.record(tiny(), IDS).sketches)
    assert len(steps) == 5 * blocks + 3 and steps[:16] + steps[-2:] == recorded


@pytest.mark.parametrize(
    "weights, kind",
    [
        ({"weight": torch.ones(3, 2)}, "left-unfilled"),
        ({"weight": torch.ones(3, 2), "bias": torch.ones(1)}, "wrong-shape"),
        ({"weight": torch.ones(3, 2), "bias": torch.ones(3), "gain": torch.ones(3)}, "unknown-name"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(weights, kind):
    layer = nn.Linear(2, 3)
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(Misfit) as caught:
        load_strictly(layer, weights)
    assert caught.value.kind == kind
    torch.testing.assert_close(layer.state_dict(), before)


def test_a_tied_parameter_is_given_once_and_keeps_its_dtype():
    model = nn.ModuleDict({"embed": nn.Embedding(3, 2), "head": nn.Linear(2, 3, bias=False)})
    model.head.weight = model.embed.weight
    model.register_buffer("mask", torch.ones(2))
    load_strictly(model, {"head.weight": torch.full((3, 2), 2, dtype=torch.bfloat16)})
    torch.testing.assert_close(model.embed.weight, torch.full((3, 2), 2.0))


def test_a_lookup_through_an_identity_matrix_is_warned_of(capsys):
    class Wasteful(nn.Embedding):
        def forward(self, ids):
            return torch.eye(len(self.weight))[ids] @ self.weight

    try_a_large_vocabulary(solution("TokenEmbedding"))
    assert "will cope" in capsys.readouterr().out
    try_a_large_vocabulary(Wasteful)
    assert "10 GB" in capsys.readouterr().out
