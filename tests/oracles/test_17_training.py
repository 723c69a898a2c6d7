"""Lesson 17's solutions against the numbers that the lesson works by hand, PyTorch and transformers."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from transformers.optimization import get_cosine_with_min_lr_schedule_with_warmup

from grader.lessons.language_model import windows
from tests.support import solution


@pytest.fixture(autouse=True)
def same_numbers():
    torch.manual_seed(0)


def language_model():
    return nn.Sequential(nn.Embedding(7, 5), nn.Tanh(), nn.Linear(5, 7)).double()


def whole_batch(model, inputs, labels):
    model.zero_grad()
    loss = F.cross_entropy(model(inputs).transpose(1, 2), labels)
    loss.backward()
    return loss.item()


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize(
    ("step", "wanted"), [(0, [["ghi", "abc"], ["hij", "bcd"]]), (1, [["def", "ghi"], ["efg", "hij"]])]
)
def test_batches_by_hand(step, wanted):
    batch = solution("batch_for_step")(torch.tensor(list(b"abcdefghij")), torch.tensor([2, 0, 1]), step, 2, 3)
    assert [[bytes(row).decode() for row in part.tolist()] for part in batch] == wanted


def test_an_epoch_is_what_a_data_loader_gives():
    ids, order, ours = torch.randperm(63), torch.randperm(12), solution("batch_for_step")
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*windows(ids, 5)), 4, sampler=order.tolist())
    assert_close([list(ours(ids, order, step, 4, 5)) for step in range(3)], list(loader))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 9])
def test_accumulation_is_one_large_batch(size):
    model, (inputs, labels) = language_model(), torch.randint(7, (2, 7, 4))
    loss, wanted = whole_batch(model, inputs, labels), copy.deepcopy(gradients(model))
    assert solution("accumulate_gradients")(model, inputs, labels, size) == pytest.approx(loss)
    assert_close(gradients(model), wanted)


@pytest.mark.parametrize(("limit", "wanted"), [(1, [0.6, 0, 0.8]), (10, [3.0, 0, 4])])
def test_clipping_by_hand(limit, wanted):
    a, b = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(1))
    a.grad, b.grad = torch.tensor([3.0, 0]), torch.tensor([4.0])
    assert solution("clip_gradients")([a, b], limit) == 5
    assert_close(torch.cat([a.grad, b.grad]), torch.tensor(wanted))


@pytest.mark.parametrize("limit", [0.05, 100.0])
def test_clipping_is_pytorchs(limit):
    ours, batch = language_model(), torch.randint(7, (2, 3, 4))
    ours[2].bias.requires_grad_(False)
    theirs = copy.deepcopy(ours)
    for model in (ours, theirs):
        whole_batch(model, *batch)
    norm = nn.utils.clip_grad_norm_(theirs.parameters(), limit).item()
    assert 0.05 < norm < 100 and solution("clip_gradients")(ours.parameters(), limit) == pytest.approx(norm)
    assert_close(gradients(ours), gradients(theirs), rtol=1e-5, atol=0)


def test_schedule_by_hand():
    assert [solution("warmup_cosine")(step, 6, 2, 10, 2) for step in (0, 1, 2, 4, 7)] == pytest.approx(
        [5, 10, 10, 6, 2]
    )


def rates_of(make_scheduler, peak, count):
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=peak)
    scheduler, rates = make_scheduler(optimizer), []
    for _ in range(count):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def test_schedule_without_warm_up_is_pytorchs():
    theirs = rates_of(lambda it: torch.optim.lr_scheduler.CosineAnnealingLR(it, 20, 0.1), 3.0, 21)
    assert [solution("warmup_cosine")(step, 20, 0, 3.0, 0.1) for step in range(21)] == pytest.approx(theirs)


def test_schedule_is_that_of_transformers_but_for_its_first_rate_of_zero():
    theirs = rates_of(lambda it: get_cosine_with_min_lr_schedule_with_warmup(it, 5, 20, min_lr=0.1), 3.0, 21)
    ours = [solution("warmup_cosine")(step, 20, 5, 3.0, 0.1) for step in range(21)]
    assert ours == pytest.approx(theirs[1:6] + theirs[5:])


@pytest.mark.parametrize(("gradient", "decay", "wanted"), [(2.0, 0, 0.9), (200.0, 0, 0.9), (2.0, 0.5, 0.85)])
def test_adamw_by_hand(gradient, decay, wanted):
    weight = nn.Parameter(torch.tensor(1.0))
    weight.grad = torch.tensor(gradient)
    solution("AdamW")([weight], 0.1, weight_decay=decay).step()
    assert weight.item() == pytest.approx(wanted)


def moves(make_optimizer, shapes, steps):
    """Return how far each parameter moves, with two groups, a changing rate, and gradients that are often missing."""
    torch.manual_seed(1)
    parameters = [nn.Parameter(torch.randn(shape, dtype=torch.float64)) for shape in shapes]
    before = copy.deepcopy(parameters)
    optimizer = make_optimizer([{"params": parameters[:1], "weight_decay": 0.0}, {"params": parameters[1:]}])
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.02 + 0.01 * math.cos(step)
        for index, parameter in enumerate(parameters):
            parameter.grad = None if (step + index) % 4 == 0 else torch.randn_like(parameter) * 10.0**-index
        optimizer.step()
    return [(new - old).detach() for new, old in zip(parameters, before, strict=True)]


@pytest.mark.parametrize("options", [{}, {"betas": (0.8, 0.999), "eps": 1e-3, "weight_decay": 0.2}])
def test_adamw_is_pytorchs(options):
    shapes, our_defaults = [(3, 4), (5,), (2, 3, 2)], {"betas": (0.9, 0.95), "weight_decay": 0.0}
    ours = moves(lambda groups: solution("AdamW")(groups, 0.03, **options), shapes, 50)
    theirs = moves(lambda groups: torch.optim.AdamW(groups, 0.03, **our_defaults | options), shapes, 50)
    assert_close(ours, theirs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"momentum": 0.6, "weight_decay": 0.3}])
def test_muon_is_pytorchs_without_nesterov(options, monkeypatch):
    # PyTorch does the rounds in bfloat16, whose error would hide a wrong constant.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    shapes, like_ours = [(6, 10), (12, 4), (5, 5)], {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}
    ours = moves(lambda groups: solution("Muon")(groups, 0.03, **options), shapes, 10)
    theirs = moves(lambda it: torch.optim.Muon(it, 0.03, **{"weight_decay": 0.0} | like_ours | options), shapes, 10)
    assert_close(ours, theirs, rtol=0, atol=2e-4)


def test_muons_step_has_the_directions_of_the_gradient_and_the_size_that_the_lesson_states():
    weight = nn.Parameter(torch.zeros(20, 50))
    weight.grad = torch.randn(20, 50)
    solution("Muon")([weight], 1.0).step()
    u, _values, vh = torch.linalg.svd(weight.grad, full_matrices=False)
    core = u.T @ -weight.detach() @ vh.T / (0.2 * math.sqrt(50))
    assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert core.diag().min() > 0.65 and core.diag().max() < 1.25
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2, abs=0.04)


def test_the_loop_in_two_calls_is_a_loop_of_pytorchs_parts():
    ours, batches = language_model(), torch.randint(7, (12, 2, 5, 3))
    theirs, wanted = copy.deepcopy(ours), []

    def rate(step):
        return solution("warmup_cosine")(step, 12, 3, 0.1)

    optimizer = torch.optim.AdamW(theirs.parameters(), 1.0, (0.9, 0.95), weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    for batch in batches:
        wanted.append(whole_batch(theirs, *batch))
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.4)
        optimizer.step()
        scheduler.step()
    loop, optimizers = (
        solution("training_loop"),
        [solution("AdamW")(ours[n].parameters(), 1.0, weight_decay=0.1) for n in (0, 2)],
    )
    losses = [
        loss for span in [(0, 5), (5, 12)] for loss in loop(ours, optimizers, batches.__getitem__, rate, *span, 2, 0.4)
    ]
    assert losses == pytest.approx(wanted)
    assert_close(list(ours.parameters()), list(theirs.parameters()), rtol=0, atol=1e-5)
