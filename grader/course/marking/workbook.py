"""Writing an Excel workbook in which text stays text, whatever it begins with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

# The width of each column by its heading, and the rows.
Sheet = tuple[Mapping[str, int], Sequence[Sequence[object]]]
_LONGEST_CELL = 32_000


def write_workbook(path: Path, sheets: Mapping[str, Sheet]) -> None:
    book, wrapped = Workbook(), Alignment(wrap_text=True, vertical="top")
    book.remove(book.active)
    for title, (columns, rows) in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for place, (heading, width) in enumerate(columns.items(), 1):
            sheet.column_dimensions[get_column_letter(place)].width = width
            sheet.cell(1, place, heading).font = Font(bold=True)
        for number, row in enumerate(rows, 2):
            for place, value in enumerate(row, 1):
                cell = sheet.cell(number, place, _storable(value) if isinstance(value, str) else value)
                cell.alignment = wrapped
                if isinstance(value, str):
                    # As text, "2/3" typed later does not become a date, nor "- see above" a formula.
                    cell.data_type, cell.number_format, cell.quotePrefix = "s", "@", True
    book.save(path)


def _storable(text: str) -> str:
    return ILLEGAL_CHARACTERS_RE.sub("", text).replace("\ufffe", "").replace("\uffff", "")[:_LONGEST_CELL]
