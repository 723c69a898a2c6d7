"""Made-up sentences with two nouns, and a pronoun that fits only one of them."""

import random
from typing import Any

import torch
from torch import Tensor

from grader.language import N_, _

# Each is a pronoun, followed by the nouns that it fits.
_NOUNS = (N_("he king boy uncle"), N_("she queen girl aunt"), N_("it robot car drone"), N_("they twins cats guests"))
# In every edition a sentence has eight words, with the nouns at 1 and 4 and the pronoun at POSITION.
_PATTERN = N_("the {first} passed the {second} and {pronoun} stopped")
POSITION = 6


def _nouns() -> dict[str, list[str]]:
    return {pronoun: nouns for pronoun, *nouns in (_(group).split() for group in _NOUNS)}


def _words() -> list[str]:
    fixed, nouns = dict.fromkeys(word for word in _(_PATTERN).split() if "{" not in word), _nouns()
    return [*fixed, *nouns, *(noun for group in nouns.values() for noun in group)]


def __getattr__(name: str) -> Any:
    """Give each pronoun's NOUNS and the vocabulary, WORDS, in the reader's language."""
    if name == "NOUNS":
        return _nouns()
    if name == "WORDS":
        return _words()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def encode(sentence: str) -> Tensor:
    """Return the ids (T,) of a sentence of `WORDS`, with spaces between them."""
    return torch.tensor(list(map(_words().index, sentence.split())))


def batch(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the ids of random sentences (size, 8), and the id of the noun that each pronoun stands for (size,)."""
    sentences, meant, groups, words = [], [], _nouns(), _words()
    for _sentence in range(size):
        pronoun, other = random.sample(list(groups), 2)
        nouns = [random.choice(groups[pronoun]), random.choice(groups[other])]
        meant.append(words.index(nouns[0]))
        random.shuffle(nouns)
        sentences.append(encode(_(_PATTERN).format(first=nouns[0], second=nouns[1], pronoun=pronoun)))
    return torch.stack(sentences).to(device), torch.tensor(meant, device=device)
