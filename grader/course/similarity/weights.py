"""How much each thing counts. About twenty copied words make a finding. benchmarks/similarity.py shows the effect."""

from collections.abc import Iterable, Mapping
from math import fsum

from grader.course.similarity.fingerprints import JAPANESE, LINE, NAME, REMARK, SHAPE, WORDS, Layer

LISTED_FROM, STRONG_FROM = 25.0, 60.0
# By the kind of fingerprint. A comment's words count more than an answer's, since nobody had to write them.
WORTH: dict[Layer, dict[str, float]] = {
    Layer.code: {SHAPE: 0.8, LINE: 1.5, NAME: 1.5, REMARK: 2.0},
    Layer.comments: {WORDS: 4.0, JAPANESE: 5.0},
    Layer.prose: {WORDS: 1.4, JAPANESE: 2.0},
}
# The share of the shorter answer that two honest answers may have in common, and the least that they may.
BY_CHANCE, STOCK_PHRASE = 0.1, {Layer.code: 0.0, Layer.comments: 4.0, Layer.prose: 0.0}
# A smaller match is dropped, so that many small ones do not add up to a finding.
SMALLEST_MATCH = 3.0
# In one lesson, many students may arrive at this much of the same text. Beyond it, they had one source.
NATURAL = {Layer.code: 25.0, Layer.comments: 15.0, Layer.prose: 10.0}
# Once such a source is found, whoever else has its words is held to the same measure as a pair.
NATURAL_IN_A_RING = NATURAL | {Layer.comments: 0.0, Layer.prose: 0.0}
# Two students with the same habits are a little alike every week. Each further lesson counts only beyond this.
HABIT = 15.0
# A mistake is rare if at most this share of the class made it. Mistakes support a finding, and never make one alone.
RARE_SHARE, MISTAKE, ALL_MISTAKES = 0.1, 6.0, 12.0


def worth(layer: Layer, keys: Iterable[str]) -> float:
    return fsum(WORTH[layer][key[0]] for key in keys)


def rare_worth(layer: Layer, keys: Iterable[str], authors: Mapping[str, int]) -> float:
    """A fingerprint counts in full if only two authors have it, and less with each further one."""
    by_kind = WORTH[layer]
    return fsum(by_kind[key[0]] * 2 / max(authors[key], 2) for key in keys)
