"""The notebook that a marker sees: the student's answers and plots, each check's result, the questions and rubrics."""

import base64
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from grader.checking.judge.result import Result
from grader.course.intake.handin import HandIn
from grader.course.reports.for_marker import as_plain_text
from grader.course.store.assignment import CHECK_PREFIX
from grader.course.store.edition import MARKER_TAG

_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}
_MAX_IMAGE_BYTES, _MAX_IMAGES_PER_CELL = 2**21, 10


def marked_copy(hand_in: HandIn, results: dict[str, Result]) -> dict[str, Any]:
    """Return the notebook as JSON data. Of the hand-in's outputs and metadata, only pictures are in it."""
    assignment, language, images = hand_in.assignment, hand_in.edition.language, hand_in.images
    edition = assignment.current(language)
    notebook, cells = assignment.with_points(edition), [_text_cell("title", f"# {edition.title}")]
    for released in notebook["cells"]:
        label, cell = released["id"], dict(released)
        if cell["cell_type"] == "code":
            cell |= {"outputs": [], "execution_count": None}
        if label in results:
            helpers, own = hand_in.code_behind(label, results[label].answer)
            if helpers:
                cells.append(_code_cell(f"helpers-{label}", f"# What {label} uses from other cells.\n{helpers}"))
            cell["source"] = own or cell["source"]
        elif label.removeprefix(CHECK_PREFIX) in results:
            cell["outputs"] = [_output(results[label.removeprefix(CHECK_PREFIX)])]
        elif label in hand_in.written:
            cells.append(_text_cell(f"question-{label}", edition.question_text(label)))
            cell["source"] = as_plain_text(text) if (text := hand_in.written[label]) else cell["source"]
        # The lesson's prose is left out: a marker would scroll through it once for every student.
        cells += [cell] if label in edition.roles else []
        shown = safe_pictures(images.get(label, []))
        if pictures := [{"output_type": "display_data", "metadata": {}, "data": dict([each])} for each in shown]:
            cells.append(
                _code_cell(f"saved-{label}", "# Saved in the hand-in, not made again.") | {"outputs": pictures}
            )
        if label in hand_in.written and not hand_in.written[label] and hand_in.stray_text:
            stray = f"*Text from elsewhere in the hand-in:*\n\n{as_plain_text(hand_in.stray_text)}"
            cells.append(_text_cell(f"stray-{label}", stray))
        if label in hand_in.written:
            cells.append(_rubric_cell(label, assignment.current(language, solved=True).cell(label).source))
    return notebook | {"cells": cells}


def safe_pictures(images: Iterable[str]) -> list[tuple[str, str]]:
    """Return the type and the base64 of each that is a PNG or JPEG, up to a limit."""
    return list(islice(_pictures(images), _MAX_IMAGES_PER_CELL))


def _pictures(images: Iterable[str]) -> Iterator[tuple[str, str]]:
    for image in images:
        try:
            data = base64.b64decode(image)
        except ValueError:
            continue
        kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
        if kind and len(data) <= _MAX_IMAGE_BYTES:
            # Encoded afresh, because this text goes into a page as it is.
            yield kind, base64.b64encode(data).decode()


def _code_cell(label: str, source: str) -> dict[str, Any]:
    return {"cell_type": "code", "id": label, "source": source, "metadata": {}, "outputs": [], "execution_count": None}


def _text_cell(label: str, source: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "id": label, "source": source, "metadata": {}}


def _rubric_cell(label: str, model_answer: str) -> dict[str, Any]:
    source = "\n".join(f"> {line}" for line in ["*For the marker alone.*", "", *model_answer.split("\n")])
    return _text_cell(f"rubric-{label}", source) | {"metadata": {"tags": [MARKER_TAG]}}


def _output(result: Result) -> dict[str, Any]:
    if result.passed:
        return {"output_type": "stream", "name": "stdout", "text": f"{result}\n"}
    return {"output_type": "error", "ename": "CheckFailed", "evalue": result.headline, "traceback": result.lines()}
