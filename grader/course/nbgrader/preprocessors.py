"""From an executed solution to the notebook that students get, through nbgrader's own preprocessors."""

from copy import deepcopy
from typing import Any

from nbformat import NotebookNode, from_dict
from nbgrader.preprocessors import (
    CheckCellMetadata,
    ClearOutput,
    ClearSolutions,
    ComputeChecksums,
    LockCells,
    NbGraderPreprocessor,
)

from grader.catalogue.lesson import WHY_PREFIX
from grader.course.nbgrader.sealing import sealed
from grader.course.store.edition import AFTERWARDS_TAG, FIGURE_TAG, Edition
from grader.language import _, speaking


class ClearOutputButFigures(ClearOutput):
    """Keep the diagrams, which depend on no answer, so that a lesson can be read before it is run."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, cell_index: int) -> tuple[NotebookNode, Any]:
        if FIGURE_TAG in cell.metadata.get("tags", []):
            return cell, resources
        return super().preprocess_cell(cell, resources, cell_index)


class HideOutcomes(NbGraderPreprocessor):
    """Leave out the explanations of the solutions, and put what tells an experiment's outcome out of sight."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        nb.cells = [cell for cell in nb.cells if not cell.get("id", "").startswith(WHY_PREFIX)]
        claims: dict[str, str] = {}
        with speaking(Edition(nb).language):
            for cell in nb.cells:
                if AFTERWARDS_TAG in cell.metadata.get("tags", []):
                    summary = _("What happened? Open this once you have run the cell above.")
                    cell.source = f"<details><summary>{summary}</summary>\n\n{cell.source}\n\n</details>"
                elif cell.cell_type == "code" and "nbgrader" not in cell.metadata and "expect(" in cell.source:
                    cell.source, found = sealed(cell.source)
                    claims |= found
        if claims:
            nb.metadata["grader"] = from_dict({**nb.metadata.get("grader", {}), "claims": claims})
        return nb, resources


class ProtectCells(NbGraderPreprocessor):
    """nbgrader protects only its own cells, and a stray key press deletes a paragraph just as easily."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, cell_index: int) -> tuple[NotebookNode, Any]:
        cell.metadata["deletable"] = False
        return cell, resources


PREPROCESSORS = [
    HideOutcomes,
    LockCells,
    ProtectCells,
    ClearSolutions,
    ClearOutputButFigures,
    ComputeChecksums,
    CheckCellMetadata,
]


def student_version(solution: NotebookNode) -> NotebookNode:
    notebook = deepcopy(solution)
    for preprocessor in PREPROCESSORS:
        notebook, _resources = preprocessor().preprocess(notebook, {})
    return notebook
