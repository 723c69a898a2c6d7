"""The fingerprints of an answer: short overlapping stretches of it, each under a key that a disguise leaves alone."""

import builtins
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from grader.course.similarity.tokens import Token, code_tokens, statements, words


class Layer(StrEnum):
    """The layers are compared apart, so that copied comments count beside other code, and the other way round."""

    code = "code"
    comments = "comments"
    prose = "prose"


# A key begins with its kind. SHAPE is code without its names, LINE a statement as it is, NAME a name that the author
# chose, REMARK a statement's shape with the comment behind it, and the last two are runs of words.
SHAPE, LINE, NAME, REMARK, WORDS, JAPANESE = "slnrwj"
_SHAPE_RUN, _SHORTEST_LINE, _WORD_RUN, _JAPANESE_RUN = 6, 8, 4, 3
_BUILT_IN = frozenset(dir(builtins))
# The exercise dictates these.
_HEADINGS = ("def", "class", "import", "from", "@")
_TENSOR_SHAPE = re.compile(r"[(\[][^()\[\],]*,[^()\[\]]*[)\]]")


class Print(NamedTuple):
    key: str
    start: int
    end: int


def prints_of(text: str, written: bool) -> dict[Layer, list[Print]]:
    if written:
        return {Layer.prose: list(_runs(words(text)))}
    tokens = list(code_tokens(text))
    return {Layer.code: list(_of_code(tokens)), Layer.comments: list(_of_comments(tokens))}


def shapes_of(code: str) -> list[str]:
    """Return the statements as they are after any renaming or formatting."""
    return [" ".join(_shape(statement)) for statement in _own_statements(list(code_tokens(code)))]


def _own_statements(tokens: list[Token]) -> Iterator[list[Token]]:
    for statement in statements(tokens):
        if statement[0].text not in _HEADINGS and any(token.kind != "string" for token in statement):
            yield statement


def _of_code(tokens: list[Token]) -> Iterator[Print]:
    comment_after = {
        before.end: token for before, token in zip(tokens, tokens[1:], strict=False) if token.kind == "comment"
    }
    for statement in _own_statements(tokens):
        shape, start, end = _shape(statement), statement[0].start, statement[-1].end
        # No run crosses into the next statement, so reordering them or adding dead ones hides nothing.
        for first in range(len(shape) - _SHAPE_RUN + 1):
            last = first + _SHAPE_RUN
            yield Print(SHAPE + " ".join(shape[first:last]), statement[first].start, statement[last - 1].end)
        if len(statement) >= _SHORTEST_LINE and statement[0].text != "self":
            yield Print(LINE + " ".join(token.text.replace("'", '"') for token in statement), start, end)
        if comment := comment_after.get(end):
            yield Print(REMARK + " ".join([*shape, *comment.text[1:].split()]), start, comment.end)
        for token, part in zip(statement, shape, strict=True):
            if part == "_" and len(token.text) > 2:
                yield Print(NAME + token.text, token.start, token.end)


def _shape(statement: Sequence[Token]) -> list[str]:
    texts, shape, depth = ["", "", *(token.text for token in statement), ""], [], 0
    for place, token in enumerate(statement):
        owner, before, text, after = texts[place : place + 4]
        depth += (text == "(") - (text == ")")
        if token.kind == "name":
            of_a_library = (before == "." and owner != "self") or (after == "(" and text in _BUILT_IN)
            shape.append(text if of_a_library or (after == "=" and depth > 0) else "_")
        else:
            shape.append('"' if token.kind == "string" else text)
    return shape


def _of_comments(tokens: list[Token]) -> Iterator[Print]:
    """Docstrings and messages count as comments. Tensor shapes and single letters are the same for everybody."""
    for token in (token for token in tokens if token.kind in ("comment", "string")):
        text = _TENSOR_SHAPE.sub(lambda shape: " " * len(shape[0]), token.text)
        said = [word for word in words(text, token.start) if len(word.text) > 1 or word.kind == "japanese"]
        yield from _runs(said)


def _runs(said: Sequence[Token]) -> Iterator[Print]:
    texts = [word.text for word in said]
    for first, word in enumerate(said):
        kind, length = (JAPANESE, _JAPANESE_RUN) if word.kind == "japanese" else (WORDS, _WORD_RUN)
        if (last := first + length) <= len(said):
            yield Print(kind + " ".join(texts[first:last]), word.start, said[last - 1].end)
