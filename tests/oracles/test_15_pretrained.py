"""Against `transformers`' own GPT-2 and Llama, made tiny and random. tests/real_models has the published weights."""

import pytest
import torch
import torch.nn.functional as F
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from grader.checking.extract.stand_ins import read_percent_file
from grader.lessons import checkpoints
from grader.paths import SOLUTIONS
from tests.support import solution


def from_the_lesson(name, **scope):
    """Return a function that the lesson gives ready-made, running on the solutions and on `scope`."""
    cells = read_percent_file(SOLUTIONS / "15_pretrained.py").cells
    [cell] = [cell for cell in cells if f"def {name}(" in cell]
    namespace = {"torch": torch, "nn": torch.nn, "Tensor": torch.Tensor, "checkpoints": checkpoints, "device": "cpu"}
    namespace |= {part: solution(part) for part in ("Llama", "interleave_rows")} | scope
    exec(cell, namespace)
    return namespace[name]


def randomised(model):
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data = 0.3 * torch.randn_like(parameter) + (parameter.dim() == 1)
    return model.eval()


def test_gelu_tanh_agrees_with_pytorch_and_with_the_worked_example():
    x = torch.linspace(-30, 30, 601, dtype=torch.float64)
    torch.testing.assert_close(solution("gelu_tanh")(x), F.gelu(x, approximate="tanh"))
    assert solution("gelu_tanh")(torch.tensor(1.0)).item() == pytest.approx(0.8412, abs=5e-5)


@pytest.mark.parametrize("n_layers, n_heads", [(1, 1), (3, 4), (11, 2)])
def test_load_gpt2_agrees_with_transformers(n_layers, n_heads):
    sizes = {"vocab_size": 23, "n_embd": 12, "n_inner": 20, "n_positions": 9, "bos_token_id": 0, "eos_token_id": 0}
    theirs = randomised(GPT2LMHeadModel(GPT2Config(n_layer=n_layers, n_head=n_heads, **sizes))).double()
    checkpoint = theirs.transformer.state_dict()
    layout = checkpoints.gpt2_shapes(23, 12, 20, n_layers, 9)
    assert {name: x.shape for name, x in checkpoint.items()} == {k: s for k, s in layout.items() if len(s) < 4}
    ids = torch.randint(23, (2, 7))
    torch.testing.assert_close(solution("load_gpt2")(checkpoint, n_heads).double()(ids), theirs(ids).logits)


@pytest.mark.parametrize("reorder", [True, False])
def test_llama_agrees_with_transformers_only_with_its_rows_reordered(reorder):
    # SmolLM2's heads, base and eps, which the lesson's loader holds, at a width of 54.
    config = LlamaConfig(
        vocab_size=23,
        hidden_size=54,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=9,
        num_key_value_heads=3,
        rms_norm_eps=1e-5,
        rope_theta=100000.0,
        tie_word_embeddings=True,
    )
    theirs = randomised(LlamaForCausalLM(config))
    checkpoint = {name: x for name, x in theirs.state_dict().items() if name != "lm_head.weight"}
    assert {name: x.shape for name, x in checkpoint.items()} == checkpoints.llama_shapes(23, 54, 18, 20, 2)

    def shrunk(_vocab_size, _d_model, n_heads, n_kv_heads, _d_ff, _n_layers, **settings):
        return solution("Llama")(23, 54, n_heads, n_kv_heads, 20, 2, **settings)

    ours, ids = from_the_lesson("load_smollm2", Llama=shrunk)(checkpoint, reorder), torch.randint(23, (2, 30))
    gap = (ours(ids) - theirs(ids).logits).abs().max()
    assert gap < 1e-4 if reorder else gap > 0.1


@pytest.mark.parametrize("n_heads, order", [(2, [0, 2, 1, 3, 4, 6, 5, 7]), (1, [0, 3, 1, 4, 2, 5])])
def test_interleave_rows_gives_the_orders_in_the_text(n_heads, order):
    assert solution("interleave_rows")(torch.arange(len(order))[:, None], n_heads).flatten().tolist() == order
