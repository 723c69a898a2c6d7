"""`grader check` checks again whatever could have changed, and a bad cache never changes a verdict."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader import in_terminal
from grader.authoring.samples import save
from grader.catalogue import Catalogue
from grader.checking.extract.notebook_file import Cell
from grader.checking.judge.result import Result
from grader.checking.result_cache import ResultCache
from grader.checking.saved_notebooks import SavedNotebook, read_notebooks
from grader.isolation.worker import Setup
from tests.support import CATALOGUE, NORM, solved, wrong_answer

FAILED = [Result("LayerNorm", "failed", "wrong", ("a detail",), "an-id", ("a note",), "printed")]


@pytest.fixture
def saved(tmp_path):
    return SavedNotebook(tmp_path / f"{NORM}.ipynb", NORM, [Cell("code", "x = 1")], "en", "en")


def check(folder):
    results = in_terminal.check_notebooks(CATALOGUE, read_notebooks(CATALOGUE, [folder]), Setup())
    return [(result.status, result.mistake, str(result)) for result in results[NORM]]


def test_an_unchanged_notebook_is_not_run_again_and_a_changed_one_is(tmp_path, monkeypatch):
    save(solved(LayerNorm=wrong_answer("LayerNorm")), tmp_path / f"{NORM}.ipynb")
    first = check(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(in_terminal, "Worker")
        assert check(tmp_path) == first and first[1][0] == "failed"
    save(solved(), tmp_path / f"{NORM}.ipynb")
    assert [status for status, *_ in check(tmp_path)] == ["passed", "passed"]


def test_the_key_follows_all_that_can_change_a_verdict(saved, tmp_path, monkeypatch):
    def key(notebook=saved, catalogue=CATALOGUE, conditions="cpu"):
        return ResultCache(catalogue, conditions).key(notebook)

    monkeypatch.syspath_prepend(tmp_path)
    assert key() == key()
    keys = [
        key(),
        key(replace(saved, cells=[Cell("code", "x = 2")])),
        key(replace(saved, language="ja")),
        key(conditions="cuda"),
    ]
    without_solutions = replace(CATALOGUE.lessons["02_attention"], source=tmp_path / "none")
    keys += [
        key(catalogue=CATALOGUE.with_lesson(without_solutions)),
        key(catalogue=Catalogue([CATALOGUE.lessons[NORM]])),
    ]
    for change in ("02_attention.ipynb", "scipy-1.0.dist-info"):
        (tmp_path / change).write_text("new")
        keys.append(key())
    monkeypatch.setattr("grader.catalogue.fingerprint._engine_digest", lambda: "another version")
    assert len({*keys, key()}) == 9


@given(st.data())
def test_a_damaged_or_stale_entry_is_never_used(tmp_path_factory, data):
    saved = SavedNotebook(tmp_path_factory.getbasetemp() / "a.ipynb", NORM, [], "en", "en")
    cache = ResultCache(CATALOGUE, "cpu")
    cache.write(saved, "key", FAILED)
    assert cache.read(saved, "key") == FAILED and cache.read(saved, "another key") is None
    whole = cache._path(saved).read_bytes()
    place = data.draw(st.integers(0, len(whole) - 1))
    rest = data.draw(
        st.sampled_from([b"", bytes([whole[place] ^ data.draw(st.integers(8, 255))]) + whole[place + 1 :]])
    )
    cache._path(saved).write_bytes(whole[:place] + rest)
    assert cache.read(saved, "key") is None


def test_a_timeout_is_not_kept_and_a_cache_that_cannot_be_written_does_no_harm(saved, tmp_path, monkeypatch):
    (cache := ResultCache(CATALOGUE, "cpu")).write(saved, "key", [Result("LayerNorm", "timeout", "too slow")])
    assert cache.read(saved, "key") is None
    (tmp_path / "a file").touch()
    monkeypatch.setenv("GRADER_CACHE", str(tmp_path / "a file"))
    (cache := ResultCache(CATALOGUE, "cpu")).write(saved, "key", FAILED)
    assert cache.read(saved, "key") is None
