"""A student's notebook, with whatever would keep Jupyter from opening it put right."""

import re
import sys
from functools import cache
from itertools import count
from typing import Any

from grader.checking.extract.feedback_marks import without_feedback
from grader.checking.extract.notebook_file import source_of

Json = dict[str, Any]


def valid_notebook(metadata: object, cells: list[Json]) -> Json:
    """Every cell keeps its text. Only metadata and outputs that break the format are dropped."""
    ids = {cell["id"] for cell in cells if isinstance(cell.get("id"), str)}
    fresh, used, kept = (f"cell-{n}" for n in count() if f"cell-{n}" not in ids), set(), []
    for cell in cells:
        name = cell.get("id")
        if not isinstance(name, str) or not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) or name in used:
            name = next(fresh)
        used.add(name)
        kept.append(_valid_cell(cell, name))
    notebook = _notebook([])
    return notebook | {"metadata": _valid_part(metadata, notebook), "cells": kept}


def own_cells(notebook: Json) -> list[Json]:
    """Return the cells without the feedback of an earlier round."""
    cells = []
    for cell in (cell for cell in notebook["cells"] if isinstance(cell, dict)):
        if (own := without_feedback(text := source_of(cell))) == text:
            cells.append(cell)
        elif own:
            cells.append({"cell_type": cell.get("cell_type"), "source": own, "id": cell.get("id")})
    return cells


def _valid_cell(cell: Json, name: str) -> Json:
    if _is_valid(_notebook([whole := cell | {"id": name}])):
        return whole
    kind = cell.get("cell_type") if cell.get("cell_type") in ("code", "raw") else "markdown"
    bare: Json = {"cell_type": kind, "id": name, "metadata": {}, "source": source_of(cell)}
    bare |= {"outputs": [], "execution_count": None} if kind == "code" else {}
    for key in ("execution_count", "attachments"):
        if key in cell and _is_valid(_notebook([bare | {key: cell[key]}])):
            bare[key] = cell[key]
    if kind == "code" and isinstance(outputs := cell.get("outputs"), list):
        bare["outputs"] = [output for output in outputs if _is_valid(_notebook([bare | {"outputs": [output]}]))]
    return bare | {"metadata": _valid_part(cell.get("metadata"), bare | {"outputs": []} if kind == "code" else bare)}


def _valid_part(metadata: object, holder: Json) -> Json:
    """Return the entries that are allowed in the metadata of `holder`, a cell or a notebook."""
    tried = {key: holder | {"metadata": {key: value}} for key, value in _as_dict(metadata).items()}
    allowed = [key for key, each in tried.items() if _is_valid(each if "cells" in each else _notebook([each]))]
    return {key: _as_dict(metadata)[key] for key in allowed}


def _as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _notebook(cells: list[Json]) -> Json:
    return {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


def _is_valid(notebook: Json) -> bool:
    validator, error = _validator()
    try:
        validator.validate(notebook)
    except error:
        return False
    return True


@cache
def _validator() -> tuple[Any, type[Exception]]:
    # nbformat loads jsonschema, which spends two seconds on this optional grammar of web addresses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from nbformat.validator import ValidationError, get_validator

    return get_validator(4, 5, name="fastjsonschema"), ValidationError
