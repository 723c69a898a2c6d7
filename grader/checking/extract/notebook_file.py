"""Reading a saved notebook as people really save it, keeping only what grading needs."""

import json
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from grader.checking.extract.feedback_marks import BEGIN, without_feedback
from grader.errors import GraderError
from grader.language import ENGLISH, LANGUAGES, N_, _

MAX_NOTEBOOK_BYTES = 100 * 2**20
MAX_CELLS = 2000
MAX_CODE_CHARACTERS = 2_000_000
MAX_BRACKETS, MAX_COMMAS = 3_000_000, 10_000_000
_SIGNATURES = {
    b"%PDF": N_("it is a PDF"),
    b"PK\x03\x04": N_("it is a zip archive"),
    b"\x1f\x8b": N_("it is a gzip archive"),
    b"Rar!": N_("it is a RAR or 7z archive, and only zip is opened"),
    b"7z\xbc\xaf": N_("it is a RAR or 7z archive, and only zip is opened"),
    b"version https://git-lfs": N_("it is a Git LFS pointer, not the file itself"),
    b"<": N_("it is an HTML page"),
    b"\x00\x05\x16\x07": N_("it is a macOS metadata file"),
}
# Colab pastes a picture into the text itself, as an address.
_PICTURE_AS_TEXT = re.compile(r"data:image/[\w.+-]{1,20};base64,([A-Za-z0-9+/=]*)")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# It would print a warning about each file that is no text, whose cause is given here instead.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class NotANotebook(GraderError):
    def __init__(self, name: object, cause: str) -> None:
        super().__init__(_("{name} is not a readable notebook: {cause}.").format(name=name, cause=cause))
        self.cause = cause


@dataclass(frozen=True)
class Cell:
    kind: str
    source: str
    # nbgrader's grade_id, or failing that the cell's own id: the course makes them equal.
    label: str = ""
    # Its saved plots and pasted pictures, in base64 as the file has them.
    images: tuple[str, ...] = field(default=(), compare=False, repr=False)


def read_cells(path: Path) -> list[Cell]:
    return parse_cells(read_limited(path), path)


def read_language(path: Path) -> str:
    """Return the edition that a readable notebook belongs to."""
    match json.loads(_decode(read_limited(path))):
        case {"metadata": {"grader": {"language": str(language)}}} if language in LANGUAGES:
            return language
    return ENGLISH


def read_limited(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise NotANotebook(path, _("it is larger than {limit} MB").format(limit=MAX_NOTEBOOK_BYTES // 2**20))
        return path.read_bytes()
    except OSError as error:
        raise NotANotebook(path, (error.strerror or str(error)).lower()) from error


def parse_cells(data: bytes, name: object) -> list[Cell]:
    # Parsed, each of these can take a hundred bytes.
    if data.count(b"[") + data.count(b"{") > MAX_BRACKETS or data.count(b",") > MAX_COMMAS:
        raise NotANotebook(name, _("it holds millions of values: clear its outputs, and save it again"))
    try:
        notebook = json.loads(_decode(data))
    except RecursionError as error:
        raise NotANotebook(name, _("its brackets are nested hundreds deep")) from error
    except ValueError as error:
        raise NotANotebook(name, _why_not_json(data)) from error
    if isinstance(notebook, dict) and "worksheets" in notebook and "cells" not in notebook:
        raise NotANotebook(name, _("it has the old notebook format 3: open it in Jupyter, and save it again"))
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise NotANotebook(name, _("it is JSON, but has no cells"))
    read = [(cell, cell_of(cell)) for cell in notebook["cells"][: MAX_CELLS + 1] if isinstance(cell, dict)]
    cells = [cell for raw, cell in read if cell.source or BEGIN not in source_of(raw)]
    if len(notebook["cells"]) > MAX_CELLS or sum(map(len, code_of(cells))) > MAX_CODE_CHARACTERS:
        raise NotANotebook(
            name,
            _("it has over {max_cells:,} cells or {max_code_characters:,} characters of code").format(
                max_cells=MAX_CELLS, max_code_characters=MAX_CODE_CHARACTERS
            ),
        )
    return cells


def notebook_json(data: bytes) -> dict[str, Any]:
    """Return the whole of a readable notebook. A NaN, which JSON does not allow, becomes None."""
    return dict(json.loads(_decode(data), parse_constant=lambda _name: None))


def _decode(data: bytes) -> str:
    # An editor on Windows may have saved the file again, in UTF-16 or in a legacy encoding.
    return UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp932", "cp1252"]).unicode_markup or ""


def _why_not_json(data: bytes) -> str:
    start = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start:
        return _("it is empty")
    if re.search(rb"^<{7} ", start, re.MULTILINE) and re.search(rb"^>{7} ", start, re.MULTILINE):
        return _("it has the marks of a merge conflict in git (<<<<<<<): resolve that, and save it again")
    for signature, cause in _SIGNATURES.items():
        if start.startswith(signature):
            return _(cause)
    return _("it is cut short or damaged") if start.startswith(b"{") else _("it is not in the .ipynb format")


def source_of(cell: dict[str, Any]) -> str:
    source = cell.get("source") or ""
    return "".join(map(str, source)) if isinstance(source, list) else str(source)


def cell_of(cell: dict[str, Any]) -> Cell:
    text = without_feedback(source_of(cell))
    text = _LONE_SURROGATE.sub("\ufffd", text).replace("\r\n", "\n").replace("\r", "\n")
    match cell:
        case {"metadata": {"nbgrader": {"grade_id": str(label)}}} | {"id": str(label)}:
            pass
        case _:
            label = ""
    kind, images = str(cell.get("cell_type")), _images(cell)
    if kind != "code":
        images += tuple(_PICTURE_AS_TEXT.findall(text))
        text = _PICTURE_AS_TEXT.sub("picture", text)
    return Cell(kind, text, label, images)


def _images(cell: dict[str, Any]) -> tuple[str, ...]:
    outputs, pasted = cell.get("outputs"), cell.get("attachments")
    bundles = [out.get("data") for out in outputs if isinstance(out, dict)] if isinstance(outputs, list) else []
    bundles += pasted.values() if isinstance(pasted, dict) else []
    found = [bundle.get("image/png") or bundle.get("image/jpeg") for bundle in bundles if isinstance(bundle, dict)]
    return tuple("".join(map(str, image)) if isinstance(image, list) else str(image) for image in found if image)


def code_of(cells: list[Cell]) -> list[str]:
    return [cell.source for cell in cells if cell.kind == "code"]
