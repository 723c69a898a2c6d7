"""Naming the full-width characters that a Japanese keyboard slips into code. Python gives only their numbers."""

import re
import unicodedata
from typing import Any

from grader.language import _

_SPACE = "\u3000"


def explain_full_width(error: SyntaxError) -> str:
    """Return a sentence about the full-width character that caused `error`, or nothing if none did."""
    number = re.search(r"invalid (?:non-printable )?character .*U\+([0-9A-F]{4})", error.msg or "")
    character = chr(int(number[1], 16)) if number else " "
    if character == _SPACE:
        return _(
            "Line {line} has a full-width space (U+3000), shown here as □: `{code}`. "
            "It looks like a space, but Python cannot read it. Replace it with plain spaces."
        ).format(line=error.lineno, code=(error.text or "").replace(_SPACE, "□").strip()[:200])
    if unicodedata.east_asian_width(character) == "F":
        return _("Line {line} has the full-width character {character}. Type the plain {plain} instead.").format(
            line=error.lineno, character=character, plain=unicodedata.normalize("NFKC", character)
        )
    return ""


def explain_in_kernel(result: Any) -> None:
    """Add that sentence below IPython's own report of a cell that it could not read."""
    error = getattr(result, "error_before_exec", None)
    if isinstance(error, SyntaxError) and (sentence := explain_full_width(error)):
        print(sentence)
