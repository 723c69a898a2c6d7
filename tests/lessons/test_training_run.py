"""Training a language model: its measures, its checkpoints, and a text of the user's own."""

import json
import math
import os
from dataclasses import replace

import nbformat
import pytest
import safetensors
import safetensors.torch
import torch
from torch import nn

from grader.errors import GraderError
from grader.lessons import language_model, writing
from grader.lessons.pairs import load_pairs
from grader.lessons.text import load_text
from grader.lessons.training import initialise
from grader.lessons.training_run import Setting, TrainingRun
from tests.support import ROOT, run, run_in_kernel, solution, text_of

TINY = Setting(d_model=8, n_heads=2, d_ff=12, n_layers=2, max_len=8, steps=20, batch_size=4, lr=1e-2, dropout=0.2)
TEXT = load_text()[:3000]


def new_run(seed=0, setting=TINY, text=TEXT):
    tokenizer = solution("CharTokenizer")(text)
    torch.manual_seed(seed)
    model = initialise(solution("MiniGPT")(tokenizer.vocab_size, *setting.sizes, setting.dropout))
    return TrainingRun(model, torch.tensor(tokenizer.encode(text)), setting)


def state(training):
    return nn.utils.parameters_to_vector(training.model.parameters()).tolist(), training.step, training.curve


@pytest.fixture(scope="module")
def in_one_go():
    training = new_run()
    training.train()
    return state(training)


@pytest.fixture
def saved(tmp_path):
    training = new_run()
    training.train(until=7, checkpoint=tmp_path / "途中.safetensors")
    return tmp_path / "途中.safetensors"


@pytest.mark.parametrize("stop", [0, 1, 7, 10, 20])
def test_a_resumed_run_ends_with_the_very_same_weights_and_curve(tmp_path, in_one_go, stop):
    stopped, resumed = new_run(), new_run(seed=5)
    stopped.train(until=stop)
    stopped.save(tmp_path / "run")
    resumed.load(tmp_path / "run")
    resumed.train()
    assert state(resumed) == in_one_go


def test_a_run_resumes_in_another_process(saved, in_one_go):
    script = saved.with_name("resume.py")
    script.write_text(
        "import sys, torch\nfrom tests.lessons.test_training_run import new_run\n"
        "torch.set_num_threads(1)\nnew_run(seed=9).train(checkpoint=sys.argv[1])\n"
    )
    run("resume", saved, cwd=script.parent, env={"PYTHONPATH": str(ROOT)})
    finished = new_run(seed=3)
    finished.load(saved)
    assert state(finished) == in_one_go


def test_a_run_interrupted_inside_a_step_carries_on_from_its_file(tmp_path, in_one_go):
    training = new_run()

    def interrupt(*_):
        if training.step == 13:
            raise KeyboardInterrupt

    with training.optimizer.register_step_post_hook(interrupt), pytest.raises(KeyboardInterrupt):
        training.train(checkpoint=tmp_path / "run")
    assert not training.model.training
    training.train(checkpoint=tmp_path / "run")
    assert state(training) == in_one_go


def test_another_seed_ends_elsewhere(in_one_go):
    training = new_run()
    training.seed += 1
    training.train()
    assert state(training)[0] != in_one_go[0]


def with_header(data, **changes):
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    return safetensors.torch.save(safetensors.torch.load(data), header | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged, cut short"),
        (lambda data: data[:100], "damaged, cut short"),
        (lambda data: data[:-1], "damaged, cut short"),
        (lambda data: TEXT.encode(), "not a checkpoint"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "changed since it was saved"),
        (lambda data: data.replace(b'step\\": 7', b'step\\": 8'), "changed since it was saved"),
        (lambda data: data.replace(b"F32", b"I32", 1), "changed since it was saved"),
        (lambda data: with_header(data, facts="{"), "changed since it was saved"),
        (lambda data: with_header(data, version="2"), "format version 2, and this course reads version 1"),
        (lambda data: safetensors.torch.save({"x": torch.ones(2)}), "not a checkpoint of this course"),
    ],
)
def test_a_bad_file_is_refused_and_neither_it_nor_the_run_changes(saved, damage, message):
    data = damage(saved.read_bytes())
    saved.write_bytes(data)
    training = new_run()
    before = state(training)
    for use in (training.load, training.save, lambda path: training.train(checkpoint=path)):
        with pytest.raises(GraderError, match=message):
            use(saved)
    assert state(training) == before and saved.read_bytes() == data


def test_no_flipped_bit_in_the_header_goes_unnoticed(saved):
    data, training = saved.read_bytes(), new_run()
    for place in range(0, 8 + int.from_bytes(data[:8], "little"), 23):
        saved.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(GraderError):
            training.load(saved)


def test_a_checkpoint_of_another_run_says_what_differs(saved):
    other_model = new_run()
    other_model.model.norm = nn.Identity()
    for training, message in [
        (new_run(setting=replace(TINY, n_heads=4)), "n_heads=2, not 4"),
        (new_run(setting=replace(TINY, steps=30)), "steps=20, not 30"),
        (new_run(text=TEXT[::-1]), "a different text"),
        (other_model, "the parameter `norm.bias`"),
    ]:
        with pytest.raises(GraderError, match=message):
            training.load(saved)


def test_a_bad_path_fails_before_any_training(tmp_path):
    training = new_run()
    for path, message in [(tmp_path / "missing" / "run", "Cannot write"), (tmp_path, "Cannot read")]:
        with pytest.raises(GraderError, match=message):
            training.train(checkpoint=path)
    assert training.step == 0


def test_a_full_disk_leaves_the_last_checkpoint_whole(saved, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    data = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(GraderError, match="No space left"):
        new_run().save(saved)
    assert saved.read_bytes() == data and list(saved.parent.iterdir()) == [saved]


def test_a_run_that_diverges_stops():
    with pytest.raises(GraderError, match="lower `lr`"):
        new_run(setting=replace(TINY, lr=1e30)).train()


@pytest.mark.parametrize("change", [{"steps": 0}, {"batch_size": 2.5}, {"lr": 0}, {"dropout": 1.0}])
def test_a_senseless_setting_is_named(change):
    with pytest.raises(GraderError, match=next(iter(change))):
        replace(TINY, **change)


def test_a_text_that_is_too_short_says_how_much_is_needed():
    with pytest.raises(GraderError, match="at least 90"):
        new_run(text=TEXT[:89])
    new_run(text=TEXT[:90]).train(until=2)


def test_the_bigram_loss_by_hand():
    # In abaabab, a is followed once by a and three times by b. The imaginary pair is shared out as 5 to 4.
    loss = language_model.bigram_loss(torch.tensor([0, 1, 0, 0, 1, 0, 1]), torch.tensor([0, 0, 1, 1]), 2)
    assert loss == pytest.approx(-(math.log((1 + 5 / 9) / 5) + math.log((3 + 4 / 9) / 5) + math.log(4 / 9 / 3)) / 3)


def test_the_validation_loss_is_the_mean_over_every_next_token_in_eval_mode():
    model, ids = nn.Sequential(nn.Embedding(5, 5), nn.Dropout(0.5)), torch.randint(5, (9001,))
    expected = nn.functional.cross_entropy(model[0](ids[:-1]), ids[1:]).item()
    assert language_model.validation_loss(model, ids, 10) == pytest.approx(expected)
    assert model.training


def test_familiar_and_fresh_by_hand():
    assert writing.familiar_and_fresh({"x": ["ababa", "abcde"]}, "abc", 2) == ({"x": 4 / 8}, {"x": 6 / 8})


@pytest.mark.parametrize(("prompt", "message"), [("", "empty"), ("ab猫", "no id: '猫'")])
def test_a_prompt_that_cannot_be_read_says_why(prompt, message):
    with pytest.raises(GraderError, match=message):
        writing.encode_prompt(prompt, solution("CharTokenizer")("abc"))


def test_the_lesson_runs_on_a_japanese_file_with_a_checkpoint(tmp_path):
    japanese = "\n".join(source for source, _ in load_pairs()[:1500])
    (tmp_path / "小説.txt").write_bytes(japanese.replace("\n", "\r\n").encode("cp932", "ignore"))
    notebook = nbformat.read(ROOT / "solutions" / "12_mini_gpt.ipynb", 4)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    cells = "\0".join(cell for cell in code if not cell.startswith("check(") and "seconds_per_call" not in cell)
    for old, new in [
        ("text_file = None", 'text_file = "小説.txt"'),
        ("checkpoint = None", 'checkpoint = "run.safetensors"'),
        ("steps=1200", "steps=30"),
    ]:
        assert cells.count(old) == 1
        cells = cells.replace(old, new)
    outputs, went_on = run_in_kernel(cells.split("\0"), tmp_path)
    printed = "".join(map(text_of, outputs))
    assert all(went_on), printed
    assert "Glyph" not in printed and "Note:" not in printed and "waits for" not in printed
    assert len(text_of(outputs[-1])) > 300 and japanese[:10] in text_of(outputs[-1])
    with safetensors.safe_open(tmp_path / "run.safetensors", "pt") as file:
        assert json.loads(file.metadata()["facts"])["step"] == 30
