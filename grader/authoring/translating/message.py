"""One piece of English that needs a translation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

# The kinds of message. In a lesson's po, the kind is gettext's context.
PACKAGE = ""
PROSE = "markdown"
COMMENT = "comment"
TEXT = "string"
# A string of one word outside a plot or a print. It may be a label, a piece of an example, or a key that code needs.
WORD = "word"


@dataclass(frozen=True)
class Message:
    kind: str
    english: str
    # What helps a translator: where it is used, and what its placeholders hold.
    hint: str = field(default="", compare=False)


# Returns a message's translation, or its English if it has none.
Translator = Callable[[Message], str]


def has_words(text: str) -> bool:
    """Tell words from shapes, symbols and format strings, such as `(B, T, Dk)`, `RMS` and `{:.2f}`."""
    return bool(re.search(r"[a-z]{2}|[A-Z]{2}s\b", re.sub(r"\{[^{}]*\}", "", text)))
