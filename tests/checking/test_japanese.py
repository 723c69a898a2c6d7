"""What a student of the Japanese edition gets: the notebook, the messages, and the same verdicts."""

import re
import sys
import warnings

import matplotlib.pyplot as plt
import nbformat
import pytest

from grader.checking.checker import Checker
from grader.checking.extract.notebook_file import read_cells, read_language
from grader.checking.extract.which_lesson import lesson_of
from grader.checking.extract.work import Work
from grader.isolation.observer import IsolatedObserver
from grader.isolation.worker import Setup, Worker
from grader.language import ANSWER_PLACEHOLDERS, CODE_PLACEHOLDERS, speaking
from grader.lessons import diagrams, plots, pronouns, word_vectors
from grader.paths import NOTEBOOKS, SOLUTIONS
from tests.support import (
    CATALOGUE,
    NORM,
    result_of,
    right_answers,
    run,
    run_in_kernel,
    solution_cell,
    text_of,
    variants,
)

JAPANESE = re.compile("[ぁ-んァ-ン一-龥]")
NAMES = {name: lesson.outline.exercises for name, lesson in CATALOGUE.lessons.items()}
TRANSLATED = sorted(path.stem for path in (NOTEBOOKS / "ja").glob("*.ipynb"))


def roles(notebook):
    marks = [(cell.id, cell.metadata.get("nbgrader", {})) for cell in notebook.cells]
    return [(name, {key: value for key, value in mark.items() if key != "checksum"}) for name, mark in marks]


@pytest.mark.parametrize("lesson", TRANSLATED)
def test_both_editions_are_the_same_assignment(lesson):
    for folder in (NOTEBOOKS, SOLUTIONS):
        path = folder / "ja" / f"{lesson}.ipynb"
        assert roles(nbformat.read(path, 4)) == roles(nbformat.read(folder / path.name, 4))
        assert (read_language(path), lesson_of(read_cells(path), NAMES)) == ("ja", lesson)


@pytest.mark.parametrize("lesson", TRANSLATED)
def test_students_get_no_answers(lesson):
    for cell in nbformat.read(NOTEBOOKS / "ja" / f"{lesson}.ipynb", 4).cells:
        assert "採点基準。" not in cell.source and "BEGIN SOLUTION" not in cell.source
        if cell.metadata.get("nbgrader", {}).get("solution"):
            assert cell.source == ANSWER_PLACEHOLDERS["ja"] or CODE_PLACEHOLDERS["ja"] in cell.source


@pytest.mark.parametrize("answered", [False, True])
def test_the_students_notebook_runs_in_japanese(tmp_path, answered):
    cells = [c for c in nbformat.read(NOTEBOOKS / "ja" / f"{NORM}.ipynb", 4).cells if c.cell_type == "code"]
    answers = right_answers(NORM) if answered else {}
    outputs, went_on = run_in_kernel([*(answers.get(cell.id, cell.source) for cell in cells), "x =\u30001"], tmp_path)
    text = "".join(map(text_of, outputs))
    assert all(went_on[:-1]) and not any(output.get("name") == "stderr" for cell in outputs for output in cell)
    assert text.count("すべてに合格しました" if answered else "まだ解答されていません") == 2
    assert "本文では" not in text and "全角スペース" in text_of(outputs[-1])


def test_every_variant_gets_the_same_verdict_in_japanese():
    for variant in variants("LayerNorm"):
        english = result_of("LayerNorm", _with_imports(variant.code))
        with speaking("ja"):
            japanese = result_of("LayerNorm", _with_imports(variant.code))
        assert (japanese.status, japanese.mistake) == (english.status, english.mistake)
        assert japanese.diagnosis == english.diagnosis and JAPANESE.search(japanese.headline)
        if variant.says:
            assert all(map(JAPANESE.search, japanese.details[-2:]))


def _with_imports(code):
    return f"import math\nimport numpy as np\nimport torch\nfrom torch import Tensor, nn\n{code}"


@pytest.mark.skipif(sys.platform != "linux", reason="the warm start needs Linux")
def test_the_language_reaches_the_worker_for_one_hand_in_only():
    code = _with_imports(solution_cell("layer_norm_numpy").replace("    mean = ", "    x += 1\n    mean = "))
    with Worker(Setup()) as worker:
        with speaking("ja"):
            japanese = Checker(CATALOGUE, Work([code]), IsolatedObserver(worker)).result("layer_norm_numpy")
        english = Checker(CATALOGUE, Work([code]), IsolatedObserver(worker)).result("layer_norm_numpy")
    assert japanese.mistake == english.mistake == "input-changed"
    assert "入力 `x` を書き換えています" in str(japanese) and not JAPANESE.search(str(english))


@pytest.mark.parametrize(
    "line, named", [("\u3000\u3000return x", "full-width space"), ("    return（x）", "Type the plain ( instead")]
)
def test_a_full_width_character_in_an_answer_is_named(line, named):
    result = result_of("softmax", f"def softmax(x, dim=-1):\n{line}")
    assert result.mistake == "syntax-error" and named in str(result)


def test_figures_have_japanese_glyphs_from_the_packaged_font(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    with warnings.catch_warnings(), speaking("ja"):
        warnings.filterwarnings("error", "Glyph")
        diagrams.model_map("norm")
        plots.expected_and_yours([[1.0]], [[2.0]])
        # No font of the system steps in, or this would be drawn too.
        with pytest.raises(UserWarning, match="Glyph"):
            plots.bars({"한": 1}, "", "", "")


@pytest.mark.parametrize("language", ["en", "ja"])
def test_the_toy_languages_keep_their_form(language):
    with speaking(language):
        assert len(word_vectors.GROUPED_WORDS) == 16 and len(set(word_vectors.WORDS)) == len(word_vectors.WORDS)
        assert set(word_vectors.WORDS) - set(word_vectors.toy_text(200)) == {word_vectors.WORDS[-1]}
        ids, meant = pronouns.batch(20, "cpu")
        assert ids.shape == (20, 8) and (ids[:, [1, 4]] == meant[:, None]).any(dim=1).all()


def test_students_do_not_need_babel(tmp_path):
    script = "import sys\nsys.modules['babel'] = None\nfrom grader.language import _, use_language\n"
    (tmp_path / "probe.py").write_text(f"{script}use_language('ja')\nprint(_('Total'))")
    assert run("probe", cwd=tmp_path).stdout.strip() == "合計"
