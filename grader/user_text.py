"""Reading a text file as people really save it."""

import codecs
import re
from pathlib import Path

from grader.errors import GraderError
from grader.language import N_, _

# UTF-32 comes first, because its mark begins with that of UTF-16.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
_OTHER_FORMATS = {
    b"%PDF-": N_("a PDF file"),
    b"PK\x03\x04": N_("a zip archive, such as a Word or Excel file"),
    b"\x1f\x8b": N_("a gzip archive"),
    b"{\\rtf": N_("a rich text (RTF) file"),
}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_KANA = re.compile(r"[\u3041-\u30ff]")
_JAPANESE = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff]{2,}")


def read_user_text(path: str | Path) -> str:
    """Return a text file's content, with "\\n" for every kind of line end.

    The file may be in UTF-8, UTF-16, Shift_JIS, EUC-JP or Windows-1252. The last three bear no mark, so they are
    told apart by what the text looks like.
    """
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
    text = _decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise GraderError(_("{path} is empty.").format(path=path))
    return text


def _decode(data: bytes, path: Path) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            if (text := _attempt(data, encoding)) is None:
                name = encoding.removesuffix("-sig").upper()
                raise GraderError(
                    _("{path} starts as {name} text, but is damaged or cut short. Save it again.").format(
                        path=path, name=name
                    )
                )
            return text
    if b"\x00" in data:
        # UTF-16 without a mark: the zero bytes are the upper halves of spaces, line ends and Latin letters.
        even, odd = data[::2].count(0), data[1::2].count(0)
        if max(even, odd) > 2 * min(even, odd) and (text := _attempt(data, "utf-16-be" if even > odd else "utf-16-le")):
            return text
    elif (text := _attempt(data, "utf-8")) is not None:
        return text
    elif _mostly_utf8(data):
        raise GraderError(_("{path} is UTF-8 text, but is damaged or cut short. Save it again.").format(path=path))
    else:
        for encoding in ("cp932", "euc_jp"):
            if (text := _attempt(data, encoding)) and _looks_japanese(text):
                return text
        if (text := _attempt(data, "cp1252")) and _looks_western(text):
            return text
    raise GraderError(
        _("{path} is not text in UTF-8, UTF-16, Shift_JIS, EUC-JP or Windows-1252. Save it as UTF-8.").format(path=path)
    )


def _attempt(data: bytes, encoding: str) -> str | None:
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return None
    return None if _CONTROLS.search(text) else text


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _mostly_utf8(data: bytes) -> bool:
    text = data.decode("utf-8", "replace")
    return text.count("\ufffd") < 0.2 * _beyond_ascii(text)


def _looks_japanese(text: str) -> bool:
    # Western text can be valid Shift_JIS too ("It’s" reads as "It痴"), but gives lone kanji and hardly any kana.
    in_runs = sum(map(len, _JAPANESE.findall(text)))
    # A list of names may be all kanji. Western text rarely has two accents or quotes in a row, let alone three.
    return in_runs > (0.5 if _KANA.search(text) else 0.7) * _beyond_ascii(text) or _half_width_names(text)


def _half_width_names(text: str) -> bool:
    # EUC-JP reads as half-width kana too, but with the punctuation ｡｢｣､･ all through it.
    kana = sum(map(len, re.findall(r"[\uff66-\uff9f]{2,}", text)))
    return bool(kana) and kana + sum(map(len, _JAPANESE.findall(text))) > 0.9 * _beyond_ascii(text)


def _looks_western(text: str) -> bool:
    # Nearly any bytes are valid Windows-1252. Other alphabets come out as whole words of accented letters.
    in_runs = sum(map(len, re.findall(r"[^\x00-\x7f]{4,}", text)))
    return in_runs <= 0.3 * _beyond_ascii(text)
