"""Showing a hand-in's open doubts at the top of the copy that Formgrader serves."""

import html
import json
from collections import defaultdict
from contextlib import suppress

from grader.course.reports.class_results import ClassResults
from grader.course.store.edition import MARKER_TAG
from grader.course.store.files import write_file

_CELL = "open-doubts"


def as_plain_text(text: str) -> str:
    """Return Markdown that shows `text` letter for letter. Formgrader would run any HTML in it."""
    escaped = html.escape(text).replace("\n", "&#10;").replace("$", "&#36;").replace("\\", "&#92;")
    return f'<pre style="white-space: pre-wrap; word-break: normal; font: inherit">{escaped}</pre>'


def show_doubts(results: ClassResults) -> None:
    lines = defaultdict(list)
    for doubt in results.doubts:
        lines[doubt.student, doubt.lesson].append(f"{doubt.id} {doubt.kind}: {doubt.says}")
    for record in results.records:
        path = results.course.notebook_path("autograded", *record.key)
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            # The cell stands first, so most copies need not be read whole.
            start = file.read(200)
            if record.key not in lines and _CELL.encode() not in start:
                continue
            notebook = json.loads(data := start + file.read())
            file.close()
            cells = [cell for cell in notebook.pop("cells") if cell.get("id") != _CELL]
            if record.key in lines:
                text = "**In doubt, so not exported.** See `grader doubts`.\n\n" + as_plain_text(
                    "\n".join(lines[record.key])
                )
                cells.insert(
                    0, {"id": _CELL, "cell_type": "markdown", "metadata": {"tags": [MARKER_TAG]}, "source": text}
                )
            if (changed := json.dumps({"cells": cells} | notebook).encode()) != data:
                write_file(path, changed)
