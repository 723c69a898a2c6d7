"""Finding a model's files: in a folder, or on a hub that these tests run themselves. No real model is needed."""

import hashlib
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from grader.lessons import model_files
from grader.lessons.checkpoints import gpt2_shapes, made_up
from grader.lessons.model_files import TOKENIZER, WEIGHTS, Release

TINY = Release("Tiny", "course/tiny", 7, 3, gpt2_shapes(3, 2, 4, 1, 5))


def save_tokenizer(folder, words):
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, words[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / TOKENIZER))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my model"
    folder.mkdir()
    save_file(made_up(TINY.shapes), folder / WEIGHTS)
    save_tokenizer(folder, ["the", "cat", "sat"])
    return folder


def test_a_folder_gives_weights_and_a_tokenizer(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    files = model_files.find(TINY, download=True, folder=str(folder))
    assert model_files.at_hand(files) and files.checkpoint().keys() == TINY.shapes.keys()
    assert files.encode("cat sat") == [1, 2] and files.decode(torch.tensor([0, 1])) == "the cat"


def test_a_tokenizer_alone_needs_no_weights(folder):
    (folder / WEIGHTS).unlink()
    files = model_files.find(Release("Tiny's tokenizer", "course/tiny", 0.1, 3, {}), folder=folder)
    assert files.encode("cat sat") == [1, 2] and files.checkpoint() == {}
    assert model_files.find(TINY, folder=folder) is None


def with_weights(**changes):
    weights = made_up(TINY.shapes) | {name.replace("__", "."): x for name, x in changes.items()}
    return lambda folder: save_file({name: x for name, x in weights.items() if x is not None}, folder / WEIGHTS)


@pytest.mark.parametrize(
    "spoil, says",
    [
        (lambda folder: folder.rename(folder.with_name("elsewhere")), "There is no folder"),
        (lambda folder: (folder / TOKENIZER).unlink(), "lacks tokenizer.json"),
        (lambda folder: os.truncate(folder / WEIGHTS, (folder / WEIGHTS).stat().st_size - 4), "cannot be read"),
        (lambda folder: (folder / TOKENIZER).write_text("<html>"), "tokenizer.json cannot be read"),
        (lambda folder: save_tokenizer(folder, ["a", "b"]), "it has 2 tokens, not 3"),
        (with_weights(ln_f__bias=None), "it lacks `ln_f.bias`"),
        (with_weights(wpe__weight=torch.ones(6, 2)), "`wpe.weight` has another shape, (6, 2)"),
        (with_weights(score__weight=torch.ones(2)), "an extra tensor, `score.weight`"),
    ],
)
def test_a_bad_folder_gets_a_sentence_and_the_notebook_goes_on(folder, capsys, spoil, says):
    spoil(folder)
    assert not model_files.at_hand(model_files.find(TINY, folder=folder))
    printed = capsys.readouterr().out
    assert says in printed and "Every exercise works without it" in printed and "This cell waits" in printed


@pytest.mark.parametrize("package", ["huggingface_hub", "tokenizers"])
def test_a_missing_package_is_named(package, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, package, None)
    assert model_files.find(TINY, download=True) is None
    assert f"The package {package} is missing" in capsys.readouterr().out


def test_a_tokenizers_with_another_interface_gets_the_way_back(monkeypatch, capsys):
    monkeypatch.setattr("tokenizers.Tokenizer", object)
    assert model_files.find(TINY, download=True) is None
    assert '%pip install "tokenizers<1"' in capsys.readouterr().out


@pytest.mark.parametrize("answer", [False, None, "no", "False"])
def test_without_a_yes_the_size_is_stated_and_not_even_the_cache_is_read(answer, monkeypatch, capsys):
    monkeypatch.delattr(model_files, "_from_hub")
    assert model_files.find(model_files.GPT2, download=answer) is None
    assert "Write download=True to fetch it (549 MB" in capsys.readouterr().out


@pytest.fixture
def hub(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.command, self.path))
            name = self.path.removeprefix(f"/{TINY.repository}/resolve/main/")
            body = (folder / name).read_bytes() if name in (WEIGHTS, TOKENIZER) and not server.refusing else b""
            self.send_response(200 if body else 403)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_GET = do_HEAD

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.refusing = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def download(hub, tmp_path, **settings):
    """In a process of its own, since the client reads its address and its cache's place when it is imported."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "cache")}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"} | settings
    code = f"from grader.lessons.model_files import Release, find; find({TINY!r}, download=True)"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_download_states_its_size_shows_progress_happens_once_and_can_be_mended(hub, tmp_path):
    printed = download(hub, tmp_path)
    assert printed.startswith("Downloading course/tiny: 7 MB") and "100%" in printed and "Tiny is ready" in printed
    hub.requests.clear()
    assert download(hub, tmp_path) == "Tiny is ready.\n" and hub.requests == []

    next(tmp_path.glob(f"cache/**/{WEIGHTS}")).write_bytes(b"damaged")
    Path(re.match("(.*) cannot be read", download(hub, tmp_path))[1]).unlink()
    assert "Tiny is ready" in download(hub, tmp_path)


@pytest.mark.parametrize("settings", [{}, {"HF_HUB_OFFLINE": "1"}], ids=["refused", "offline"])
def test_a_failed_download_gets_a_sentence(hub, tmp_path, settings):
    hub.refusing = not settings
    printed = download(hub, tmp_path, **settings)
    assert bool(hub.requests) == hub.refusing
    assert "Could not download tokenizer.json of Tiny. Are you online" in printed and "will wait" in printed
