"""Nothing that students get holds an answer, and knowing the public outputs is no answer either."""

import json
import re

import pytest
import torch

from grader.catalogue.lesson import WHY_PREFIX
from grader.checking.extract.notebook_file import code_of, read_cells
from grader.checking.extract.work import Work
from grader.checking.judge.faults import find_fault
from grader.checking.observe.observation import CaseRun
from grader.checking.observe.packing import pack
from grader.paths import NOTEBOOKS, PACKAGE, SOLUTIONS
from tests.support import (
    CATALOGUE,
    EXERCISES,
    LESSONS,
    make_reference,
    public_reference,
    reference_path,
    solution_cell,
    variants,
)

INSTRUCTORS = ("course", "authoring")
STUDENTS_MODULES = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in INSTRUCTORS]


def all_text(folder):
    cells = [cell for path in folder.glob("*.ipynb") for cell in json.loads(path.read_bytes())["cells"]]
    return "\n".join("".join(cell["source"]) + str(cell.get("outputs", "")) for cell in cells)


def squeezed(text):
    return re.sub(r"\s+", "", re.sub(r"  # .*", "", text))


@pytest.fixture(scope="module")
def handed_out():
    return squeezed(all_text(NOTEBOOKS) + "".join(path.read_text(encoding="utf-8") for path in STUDENTS_MODULES))


@pytest.mark.parametrize("lesson", LESSONS)
def test_no_solution_or_model_answer_is_handed_out(lesson, handed_out):
    solved, released = read_cells(SOLUTIONS / f"{lesson}.ipynb"), read_cells(NOTEBOOKS / f"{lesson}.ipynb")
    given, asked = {cell.label: cell for cell in released}, CATALOGUE.lessons[lesson].names
    blanked = [(cell, given[cell.label]) for cell in solved if cell.label in asked]
    assert not [label for label in given if label.startswith(WHY_PREFIX)]
    assert len(blanked) > len(LESSONS[lesson])
    for answer, blank in blanked:
        if answer.kind == "code":
            assert not Work(code_of(released), stubs=CATALOGUE.stubs).attempts(answer.label)
            regions = re.findall(r"### BEGIN SOLUTION(.*?)### END SOLUTION", answer.source, re.DOTALL)
            assert not all(squeezed(region) in handed_out for region in regions), answer.label
        else:
            assert blank.source == "YOUR ANSWER HERE" and "Rubric" in answer.source
            assert not [line for line in answer.source.splitlines() if len(line) > 60 and squeezed(line) in handed_out]


def test_only_diagrams_keep_their_output():
    assert not re.search("BEGIN SOLUTION|Model answer|Rubric|HIDDEN TESTS", all_text(NOTEBOOKS))
    for path in NOTEBOOKS.glob("*.ipynb"):
        for cell in json.loads(path.read_bytes())["cells"]:
            if cell.get("outputs"):
                assert "figure" in cell["metadata"]["tags"] and "ready(" not in "".join(cell["source"])


@pytest.mark.parametrize("name", EXERCISES)
def test_references_hold_no_code(name):
    stored = reference_path(name).read_bytes()
    for code in [solution_cell(name), *(variant.code for variant in variants(name))]:
        assert not [line for line in code.splitlines() if len(line.strip()) > 30 and line.strip().encode() in stored]


@pytest.mark.parametrize("name", EXERCISES)
def test_hidden_cases_are_the_same_kinds_and_the_public_outputs_fail_them(name):
    exercise, public = EXERCISES[name], public_reference(name).written()
    hidden = make_reference(name, "a secret")
    assert [case.name for case in hidden.cases] == [case.name for case in public.cases]
    looked_up = [CaseRun("float64", known.recorded, known.gradients) for known in public.expected]
    # No sample is stored, so a case that draws some would fail these runs even if it were a public one.
    unmatched = [
        case
        for case, expected in zip(hidden.cases, hidden.expected, strict=True)
        if not (case.raises or expected.sample_shapes)
        and all(find_fault(exercise, case, expected, run) for run in looked_up)
    ]
    assert unmatched


def test_hidden_cases_follow_the_secret_alone():
    first = pack(make_reference("LayerNorm", "one").to_plain())
    torch.manual_seed(5)
    assert pack(make_reference("LayerNorm", "one").to_plain()) == first
    assert pack(make_reference("LayerNorm", "two").to_plain()) != first
