"""Cutting code and prose into tokens. Any text will do: code need not parse, and prose need not have spaces."""

import keyword
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_CODE = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
    |(?P<string>[rbfuRBFU]{0,2}(?:
        (?P<quotes>'{3}|"{3})(?:\\.|.)*?(?:(?P=quotes)|\Z) | '(?:\\.|[^'\\\n])*'? | "(?:\\.|[^"\\\n])*"?))
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<name>\w+)
    |(?P<newline>\n)
    |\\\r?\n
    |(?P<sign>[-+*/<>=!:@&|%]=|\*\*|//|->|\.\.\.|\S)""",
    re.VERBOSE | re.DOTALL,
)
_KANJI, _HIRAGANA, _KATAKANA = "々\u3400-\u9fff", "ぁ-ゟ", "ァ-ヺーｦ-ﾟ"
# Japanese endings and particles belong to the word before them, and are not compared: they change with politeness.
_WORD = re.compile(
    rf"""(?:(?P<formula>\$[^$\n]{{1,200}}\$)
    |(?P<japanese>[{_KANJI}]{{1,4}}|[{_KATAKANA}]+|[{_HIRAGANA}]{{1,4}})
    |(?P<word>[^\W{_KANJI}{_HIRAGANA}{_KATAKANA}]+)(?:['’][a-z]{{1,2}}\b)?
    )[{_HIRAGANA}]{{0,8}}""",
    re.VERBOSE,
)
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def visible(text: str) -> str:
    """Drop the characters that nobody sees, which could cut words apart or turn a line of the page around."""
    unseen = (letter for letter in set(text) if unicodedata.category(letter) in ("Cf", "Cc", "Cs"))
    return text.translate({ord(letter): None for letter in unseen if letter not in "\n\t"})


def words(text: str, offset: int = 0) -> list[Token]:
    """Return the words in one case and width. A formula is one word."""
    found = []
    for match in _WORD.finditer(text):
        kind = str(match.lastgroup)
        plain = "".join(unicodedata.normalize("NFKC", match[kind]).casefold().split())
        found.append(Token(kind, plain, offset + match.start(), offset + match.end()))
    return found


def code_tokens(code: str) -> Iterator[Token]:
    for match in _CODE.finditer(code):
        if kind := match.lastgroup:
            yield Token("keyword" if keyword.iskeyword(match[0]) else kind, match[0], *match.span())


def statements(tokens: list[Token]) -> Iterator[list[Token]]:
    """Yield each statement without what a formatter changes: line breaks, last commas and brackets that only group."""
    current: list[Token] = []
    only_groups: list[bool] = []
    previous = Token("newline", "", 0, 0)
    for token in (token for token in tokens if token.kind != "comment"):
        if not only_groups and token.text in ("\n", ";", ":"):
            yield from [current] if current else []
            current = []
        elif token.text in _OPENING:
            only_groups.append(token.text == "(" and previous.kind != "name" and previous.text not in _CLOSING)
            current += [] if only_groups[-1] else [token]
        elif token.text in _CLOSING and only_groups:
            if current and current[-1].text == ",":
                current.pop()
            current += [] if only_groups.pop() else [token]
        elif token.kind == "newline":
            continue
        else:
            current.append(token)
        previous = token
    yield from [current] if current else []
