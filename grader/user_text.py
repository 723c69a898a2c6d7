"""Reading a text file as people really save it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from grader.errors import GraderError
from grader.language import N_, _

ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp932", "euc_jp", "cp1252")
_OTHER_FORMATS = {
    b"%PDF-": N_("a PDF file"),
    b"PK\x03\x04": N_("a zip archive, such as a Word or Excel file"),
    b"\x1f\x8b": N_("a gzip archive"),
    b"{\\rtf": N_("a rich text (RTF) file"),
}


class UnknownEncoding(GraderError):
    pass


class Decoded(NamedTuple):
    text: str
    encoding: str


def _readings(data: bytes, encodings: Sequence[str], threshold: float = 0.2) -> list[Decoded]:
    """Return the different readings that are no messier than `threshold`, the likeliest first."""
    found = [Decoded(str(r), r.encoding) for r in from_bytes(data, cp_isolation=list(encodings), threshold=threshold)]
    # UTF-8 hardly fits by chance.
    return [reading for reading in found if reading.encoding == "utf_8"] or found


def decode(data: bytes, encodings: Sequence[str] = ENCODINGS, threshold: float = 0.2) -> Decoded | None:
    return next(iter(_readings(data, encodings, threshold)), None)


def read_user_text(path: str | Path, encoding: str | None = None) -> Decoded:
    """Return a text file's content, with "\\n" for every kind of line end. Without `encoding`, it is guessed."""
    return possible_texts(path, encoding)[0]


def possible_texts(path: str | Path, encoding: str | None, encodings: Sequence[str] = ENCODINGS) -> list[Decoded]:
    """Return each thing that a text file could say, the likeliest first."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise GraderError(_("{path} is a folder. Give the path of one text file.").format(path=path))
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise GraderError(_("There is no file at {path}.").format(path=path.absolute())) from None
    except OSError as error:
        raise GraderError(_("Cannot read {path}: {strerror}.").format(path=path, strerror=error.strerror)) from error
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise GraderError(
                _("{path} is {kind}. Save its text as plain text, in UTF-8.").format(path=path, kind=_(kind))
            )
    try:
        found = (
            [Decoded(data.decode(encoding).removeprefix("\ufeff"), encoding)]
            if encoding
            else _readings(data, encodings)
        )
    except UnicodeError:
        raise GraderError(_("{path} is not text in {encoding}.").format(path=path, encoding=encoding)) from None
    if not found:
        message = _(
            "{path} is cut short, or not text in UTF-8, UTF-16, Shift_JIS, EUC-JP or Windows-1252. Save it as UTF-8."
        )
        raise UnknownEncoding(message.format(path=path))
    if not found[0].text.strip():
        raise GraderError(_("{path} is empty.").format(path=path))
    return [each._replace(text=each.text.replace("\r\n", "\n").replace("\r", "\n")) for each in found]
