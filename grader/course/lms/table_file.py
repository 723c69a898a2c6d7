"""Reading a table as people really save it: CSV in any dialect and usual encoding, or an Excel workbook."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from grader.errors import GraderError
from grader.user_text import read_user_text

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 20 * 2**20, 20_000, 2_000
Rows = list[list[str]]


def is_workbook(path: Path) -> bool:
    return zipfile.is_zipfile(path)


def read_table(path: Path, fitness: Callable[[Sequence[str]], int]) -> Rows:
    """Return the rows that are not empty. `fitness` counts the known headings in a row, and so picks the dialect."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise GraderError(f"{path} is larger than {MAX_BYTES // 2**20} MB, which no roster is.")
    readings = [_filled(rows) for rows in (_sheets(path) if is_workbook(path) else _dialects(path))]
    rows = max(readings, key=lambda rows: max(map(fitness, rows[:30]), default=0))
    if len(rows) > MAX_ROWS:
        raise GraderError(f"{path} has more than {MAX_ROWS:,} rows.")
    return rows


def _filled(rows: Rows) -> Rows:
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


def _dialects(path: Path) -> list[Rows]:
    text = re.sub(r'\A"?sep=."?\n', "", read_user_text(path))
    try:
        readings = [list(csv.reader(io.StringIO(text), delimiter=d, skipinitialspace=True)) for d in ",;\t|"]
        # An open quotation mark swallows every row after it.
        if text.count('"') % 2 and any("\n" in cell for rows in readings for row in rows for cell in row):
            raise csv.Error("a cell runs on to the end")
        return readings
    except csv.Error as error:
        raise GraderError(f"{path} is not a readable table: {error}. Is a quotation mark left open?") from error


def _sheets(path: Path) -> list[Rows]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise GraderError(f'To read {path}, save it as CSV, or install "transformer-workbook[instructor]".') from None
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 10 * MAX_BYTES:
                raise ValueError("it unpacks to far more than any roster")
        sheets = load_workbook(io.BytesIO(path.read_bytes()), data_only=True, read_only=True).worksheets
        cells = [islice(sheet.iter_rows(values_only=True), 2 * MAX_ROWS) for sheet in sheets]
        return [[[_text(value) for value in row[:MAX_COLUMNS]] for row in rows] for rows in cells] or [[]]
    except Exception as error:
        raise GraderError(f"{path} is not a readable Excel workbook: {error}. Save it as CSV.") from error


def _text(value: object) -> str:
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
