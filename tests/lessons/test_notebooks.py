"""What holds for every notebook that students get, in each language."""

import ast
import json
import re

import pytest

from grader.catalogue.worked import worked_solutions
from grader.course.nbgrader.sealing import sealed
from grader.course.store.edition import AFTERWARDS_TAG, current_editions
from grader.language import LANGUAGES
from tests.support import CATALOGUE, LESSONS

EDITIONS = [(lesson, language) for lesson in LESSONS for language in LANGUAGES]


def cells_of(lesson, language="en", solved=False):
    cells = current_editions(CATALOGUE.lessons[lesson], solved)[language].notebook["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells]


@pytest.mark.parametrize("lesson, language", EDITIONS)
def test_no_cell_can_be_deleted_and_the_last_leads_on(lesson, language):
    cells = cells_of(lesson, language)
    assert {cell["metadata"].get("deletable") for cell in cells} == {False}
    assert f"grader submit {int(lesson[:2])}" in cells[-1]["source"] and "Colab" in cells[-1]["source"]
    links = re.findall(r"\]\((\w+)\.ipynb\)", cells[-1]["source"])
    assert links == [name for name in LESSONS if name > lesson][:1]


@pytest.mark.parametrize("lesson, language", EDITIONS)
def test_every_solution_is_explained_and_no_explanation_is_handed_out(lesson, language):
    worked = worked_solutions(CATALOGUE.lessons[lesson], language)
    handed_out = json.dumps(cells_of(lesson, language), ensure_ascii=False)
    assert list(worked) == CATALOGUE.lessons[lesson].names
    for found in worked.values():
        assert len(found.text) > 40 and "SOLUTION" not in found.code
        assert json.dumps(found.text[:80], ensure_ascii=False)[1:-1] not in handed_out


@pytest.mark.parametrize("lesson, language", EDITIONS)
def test_each_claim_is_out_of_sight_and_unchanged(lesson, language):
    claims = current_editions(CATALOGUE.lessons[lesson])[language].notebook["metadata"]["grader"]["claims"]
    solved = {cell["id"]: cell["source"] for cell in cells_of(lesson, language, solved=True)}
    with_claims = [it for it in cells_of(lesson, language) if it["cell_type"] == "code" and "expect(" in it["source"]]
    assert with_claims

    def opened(call):
        return "\n".join(call[1] + line for line in claims[call[2]].split("\n"))

    for cell in with_claims:
        assert not re.search(r"expect\((?!sealed=)", cell["source"])
        again = re.sub(r'(?m)^( *)expect\(sealed="(\w+)"\).*$', opened, cell["source"])
        assert ast.dump(ast.parse(again)) == ast.dump(ast.parse(solved[cell["id"]]))


def test_a_claim_that_shares_its_line_or_stands_in_a_function_is_left_as_it_is():
    source = 'if x: expect(a, "b")\nexpect(a, "b"); y = 1\ndef f():\n    expect(a, "b")'
    assert sealed(source) == (source, {})


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_text_below_a_prediction_is_folded(lesson):
    cells = cells_of(lesson)
    asking = [n for n, cell in enumerate(cells) if cell["cell_type"] == "markdown" and "**Predict" in cell["source"]]
    assert asking
    for place in asking:
        ran = next(n for n in range(place, len(cells)) if cells[n]["cell_type"] == "code")
        below = next(cell for cell in cells[ran:] if cell["cell_type"] == "markdown")
        assert below["source"].startswith(("<details>", "#")), cells[place]["source"][-200:]
    for cell in cells:
        if AFTERWARDS_TAG in cell["metadata"].get("tags", []):
            assert cell["source"].count("<details>") == 1 and not re.search(r"(?m)^#+ |\*\*Predict", cell["source"])


def squeezed(text):
    return re.sub(r"\s+|self\.|return ", "", re.sub(r"  # .*", "", text))


@pytest.mark.parametrize("name", CATALOGUE.homes)
def test_most_of_an_answer_stands_in_no_notebook(name):
    cell = next(it for it in cells_of(CATALOGUE.homes[name].name, solved=True) if it["id"] == name)
    regions = re.findall(r"(?s)### BEGIN SOLUTION(.*?)### END SOLUTION", cell["source"])
    lines = [squeezed(line).split("=", 1)[-1] for region in regions for line in region.splitlines()]
    for lesson in LESSONS:
        text = squeezed("\n".join(it["source"] for it in cells_of(lesson)))
        copied = [line for line in lines if len(line) > 12 and line in text]
        assert sum(map(len, copied)) < sum(map(len, lines)) / 2, (lesson, copied)
