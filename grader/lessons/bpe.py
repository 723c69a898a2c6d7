"""Around a byte-pair tokenizer: cutting a text into pieces, and GPT-2's merges in the lesson's numbering."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from grader.language import _

# GPT-2's own pattern. Python's `re` lacks \p{L} and \p{N}, the letters and the digits of all scripts.
_PIECE = regex.compile(r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
EXCERPT = Path(__file__).resolve().parent / "data" / "gpt2_excerpt.json"

# GPT-2's files write a visible byte as itself, and the others as the characters from 256 on.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_INVISIBLE = [byte for byte in range(256) if byte not in _VISIBLE]
BYTE_NAMES = [chr(byte if byte in _VISIBLE else 256 + _INVISIBLE.index(byte)) for byte in range(256)]


def split_text(text: str) -> list[str]:
    """Cut a text into words, numbers, punctuation and white space, as GPT-2 does. Joined, they give the text."""
    return list(_PIECE.findall(text))


def split_special(text: str, special: Collection[str] | None) -> list[str]:
    """Cut a text before and after each special token's name. No part is empty, and joined they give the text."""
    # The longest first, since one name may begin with another.
    names = "|".join(map(regex.escape, sorted(special or (), key=len, reverse=True)))
    return [part for part in (regex.split(f"({names})", text) if names else [text]) if part]


@dataclass(frozen=True)
class Published:
    """A published tokenizer, with byte b as id b, and merge number i as id 256 + i."""

    merges: list[tuple[int, int]]
    special: dict[str, int]
    # The published id of each of those ids.
    their_ids: list[int]
    # An excerpt has only the merges that these pieces could use.
    pieces: frozenset[str] | None = None

    def renumber(self, ids: list[int]) -> list[int]:
        """Return the ids that the published model has for the same tokens."""
        return [self.their_ids[token] for token in ids]

    def covers(self, text: str) -> bool:
        """Say whether all the merges that a text could use are here. If not, print what to do."""
        if self.pieces is None or self.pieces.issuperset(pieces_of(text, self.special)):
            return True
        print(_("{text!r} needs merges that the excerpt lacks. Load the whole tokenizer first.").format(text=text))
        return False


def pieces_of(text: str, special: Collection[str]) -> set[str]:
    """Return the different pieces of a text, without its special tokens."""
    return {piece for part in split_special(text, special) if part not in special for piece in split_text(part)}


def _published(stored: dict[str, Any], pieces: frozenset[str] | None = None) -> Published:
    """Read the form of `tokenizer.json`."""
    written = stored["model"]["merges"]
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in written]
    names = [*BYTE_NAMES, *map("".join, pairs)]
    place = {name: number for number, name in enumerate(names)}
    added = stored["added_tokens"]
    return Published(
        [(place[left], place[right]) for left, right in pairs],
        {token["content"]: number for number, token in enumerate(added, len(names))},
        [*(stored["model"]["vocab"][name] for name in names), *(token["id"] for token in added)],
        pieces,
    )


def whole(tokenizer: Any) -> Published:
    """Return all the merges of a byte-level tokenizer of the library `tokenizers`."""
    return _published(json.loads(tokenizer.to_str()))


def excerpt() -> Published:
    """Return the part of GPT-2's tokenizer that comes with the course: each merge that the lesson's texts could use."""
    stored = json.loads(EXCERPT.read_bytes())
    return _published(stored, frozenset(stored["pieces"]))


def stored_ids() -> dict[str, list[int]]:
    """Return a few texts, each with the ids that the library `tokenizers` gave for it with GPT-2's whole tokenizer."""
    return dict(json.loads(EXCERPT.read_bytes())["ids"])
