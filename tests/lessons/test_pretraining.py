"""The frame around a student's own loop: stopping, resuming, refusing, and what it measures."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from grader.errors import GraderError
from grader.lessons import pretraining
from grader.lessons.pretraining import Recipe, Run
from grader.lessons.text import load_text
from grader.lessons.training import initialise
from tests.lessons.test_training_run import new_run as run_of_lesson_12
from tests.support import result_of, solution, variants

TINY = Recipe(n_merges=0, d_model=8, n_layers=1, context=8, steps=40, batch_size=4, lr=0.02, dropout=0.2)
TEXT = load_text()[:6000]


def new_run(seed=0, recipe=TINY, text=TEXT, adamw=None, trouble=None):
    """`trouble` maps a step to an exception, which comes once, between the two optimizers' updates."""
    ids, held_out = (torch.tensor(list(part.encode())) for part in pretraining.split_text(text))
    torch.manual_seed(0)
    order = pretraining.shuffled_windows(len(ids), recipe)
    torch.manual_seed(seed)
    model = initialise(solution("Llama")(256, *recipe.sizes))
    matrices = [p for p in model.layers.parameters() if p.dim() == 2]
    others = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    optimizers = [solution("Muon")(matrices, 1.0), (adamw or solution("AdamW"))(others, 1.0)]
    loop, batch = solution("training_loop"), solution("batch_for_step")

    def take_steps(start, stop):
        problem = (trouble or {}).pop(start, None)
        arguments = lambda step: batch(ids, order, step, recipe.batch_size, recipe.context), lambda step: recipe.lr
        losses = loop(model, optimizers[:1] if problem else optimizers, *arguments, start, stop, 3, 1.0)
        if problem:
            raise problem
        return losses

    return Run(model, optimizers, take_steps, recipe, ids, held_out)


def state(run):
    return nn.utils.parameters_to_vector(run.model.parameters()).tolist(), run.step, run.curve


def finished(run, checkpoint=None):
    run.train(checkpoint)
    return state(run)


@pytest.fixture(scope="module")
def in_one_go():
    return finished(new_run())


@pytest.fixture
def saved(tmp_path):
    new_run().train(tmp_path / "途中.safetensors", until=7)
    return tmp_path / "途中.safetensors"


def test_a_run_learns_and_is_measured_at_the_start_and_ten_times_more(in_one_go):
    steps, on_training, on_held_out = zip(*in_one_go[2], strict=True)
    assert steps == tuple(range(0, 41, 4))
    assert on_training[-1] < on_training[0] - 1 and on_held_out[-1] < on_held_out[0] - 1


def test_a_run_resumed_from_its_file_ends_with_the_very_same_weights_and_curve(saved, in_one_go, capsys):
    assert finished(new_run(seed=5), saved) == in_one_go
    assert "at step 7" in capsys.readouterr().out
    assert finished(new_run(seed=6), saved) == in_one_go


@pytest.mark.parametrize(("step", "back_to"), [(0, 0), (11, 10), (39, 36)])
def test_a_stop_in_the_middle_of_an_update_loses_nothing(tmp_path, in_one_go, capsys, step, back_to):
    stopped = new_run(trouble={step: KeyboardInterrupt})
    stopped.train(tmp_path / "run")
    assert f"Stopped at step {back_to}." in capsys.readouterr().out and not stopped.model.training
    assert finished(stopped) == in_one_go
    assert finished(new_run(seed=5), tmp_path / "run") == in_one_go


def test_an_error_in_the_students_code_is_shown_and_the_run_can_go_on(in_one_go):
    run = new_run(trouble={13: ZeroDivisionError})
    with pytest.raises(ZeroDivisionError):
        run.train()
    assert finished(run) == in_one_go


@pytest.mark.parametrize("variant", [it for it in variants("AdamW") if it.right], ids=lambda it: it.id)
def test_the_state_of_any_right_optimizer_survives_the_file(tmp_path, variant):
    exec(f"import math, torch\nfrom typing import *\n{variant.code}", scope := {})
    short = replace(TINY, steps=6)
    new_run(recipe=short, adamw=scope["AdamW"]).train(tmp_path / "run", until=3)
    resumed = finished(new_run(5, short, adamw=scope["AdamW"]), tmp_path / "run")
    assert resumed == finished(new_run(0, short, adamw=scope["AdamW"]))


def test_dropout_acts_in_training_and_leaves_no_trace(in_one_go):
    assert finished(new_run(recipe=replace(TINY, dropout=0.0)))[0] != in_one_go[0]
    run, ids = new_run(), torch.arange(8)[None]
    run.train(until=1)
    assert torch.equal(run.model.train()(ids), run.model(ids))


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_file(tmp_path):
    wild = replace(TINY, lr=1e38)
    with pytest.raises(GraderError, match="try a lower `lr`"):
        new_run(recipe=wild).train(tmp_path / "run")
    again = new_run(recipe=wild)
    again.load(tmp_path / "run")
    assert np.isfinite(state(again)[0]).all()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"recipe": replace(TINY, steps=50)}, "it has steps=40, not 50"), ({"text": TEXT[::-1]}, "a different text")],
)
def test_the_file_of_another_run_is_refused_and_kept(saved, changes, reason):
    run, data = new_run(**changes), saved.read_bytes()
    before = state(run)
    with pytest.raises(GraderError, match=reason):
        run.train(saved)
    assert state(run) == before and saved.read_bytes() == data


def test_this_lesson_and_lesson_12_refuse_each_others_files(saved, tmp_path):
    with pytest.raises(GraderError, match="belongs to another run"):
        run_of_lesson_12().load(saved)
    run_of_lesson_12().save(tmp_path / "old")
    with pytest.raises(GraderError, match="saved in lesson 12"):
        new_run().train(tmp_path / "old")


def test_a_damaged_file_and_a_missing_folder_are_refused_before_the_first_step(saved):
    saved.write_bytes(saved.read_bytes()[:-9])
    for path, reason in [(saved, "damaged"), (saved.parent / "no" / "run", "Cannot write")]:
        run = new_run()
        with pytest.raises(GraderError, match=reason):
            run.train(path)
        assert run.step == 0


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"steps": 0}, "`steps`"),
        ({"context": 2.5}, "`context`"),
        ({"n_merges": -1}, "`n_merges`"),
        ({"d_model": 12}, "multiple of 8"),
        ({"lr": 0}, "`lr`"),
        ({"momentum": 1}, "`momentum`"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(changes, reason):
    with pytest.raises(GraderError, match=reason):
        replace(TINY, **changes)


def test_a_text_that_is_too_short_is_refused_in_characters_or_in_tokens():
    with pytest.raises(GraderError, match="only 40 characters"):
        pretraining.split_text(TEXT[:40])
    with pytest.raises(GraderError, match="only 600 tokens"):
        new_run(recipe=replace(TINY, context=600))
    with pytest.raises(GraderError, match="only 8 tokens"):
        pretraining.shuffled_windows(8, TINY)


def test_the_order_lasts_the_whole_run_and_each_epoch_has_every_window_in_a_new_sequence():
    epochs = pretraining.shuffled_windows(8 * 51, TINY).view(4, 50)
    assert torch.equal(epochs.sort().values, torch.arange(50).expand(4, 50)) and len(epochs.unique(dim=0)) == 4


def test_activations_count_shared_memory_once_and_forget_what_a_backward_pass_frees():
    layer, x = nn.Linear(10, 30, bias=False), torch.ones(5, 10)
    with pretraining.Activations(layer) as kept:
        for _ in range(3):
            y = layer(x.clone().requires_grad_())
            (y * y).sum().backward()
    assert kept.most_bytes == 4 * (5 * 10 + 5 * 30)


def test_the_compressor_pays_for_noise_and_hardly_for_what_it_has_read():
    noise = "".join(np.random.default_rng(0).choice(list("0123456789abcdef"), 20_000))
    assert 4 < pretraining.compressed_bits(TEXT, noise) < 4.6
    assert pretraining.compressed_bits(noise, noise) < 0.1


def test_two_mistakes_in_an_optimizer_that_is_written_another_way_are_both_named():
    code = variants("AdamW")[0].code.replace(" / (1 - b1**t)", "").replace('1 - group["lr"] * ', "1 - ")
    assert result_of("AdamW", code).mistake == "m-not-corrected+decay-without-rate"
