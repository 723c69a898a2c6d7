"""Comparing the answers to one question: with each other, and with our solution."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain

from grader.course.similarity.answers import Answer, Keys, keys_of
from grader.course.similarity.fingerprints import SHAPE, Layer
from grader.course.similarity.index import Index
from grader.course.similarity.weights import BY_CHANCE, SMALLEST_MATCH, STOCK_PHRASE, rare_worth, worth

_NEIGHBOURS = 8
# An answer is a version of another if this share of it is in there, or this many of its keys.
_VERSION = {Layer.code: (0.5, 60), Layer.comments: (0.4, 8), Layer.prose: (0.15, 20)}
# An answer is taken from our solution if it has this share of it.
_OF_THE_SOLUTION = {Layer.code: 0.6, Layer.comments: 0.3, Layer.prose: 0.15}


@dataclass(frozen=True)
class Spread:
    """How widely each key is used."""

    students: Mapping[str, int]
    # All versions of one text count as one source, so a text does not become harmless by being copied often.
    sources: Mapping[str, int]


@dataclass(frozen=True)
class Match:
    left: Answer
    right: Answer
    layer: Layer
    shared: frozenset[str]
    spread: Spread
    by_chance: float

    def weights(self, counted: Set[str] = frozenset()) -> tuple[float, float]:
        """Return the weight by how many students have the keys, and by how many sources."""
        keys = self.shared - counted
        by_students, by_sources = (
            max(0.0, rare_worth(self.layer, keys, authors) - self.by_chance)
            for authors in (self.spread.students, self.spread.sources)
        )
        return by_students, by_sources


def between_students(keys: Mapping[Answer, Keys], usual: Set[str]) -> Iterator[Match]:
    by_layer: dict[Layer, dict[Answer, list[str]]] = defaultdict(dict)
    for answer, layers in keys.items():
        for layer, every in layers.items():
            by_layer[layer][answer] = [key for key in every if key not in usual]
    for layer, own in by_layer.items():
        yield from _in_layer(layer, list(own), list(own.values()))


def _in_layer(layer: Layer, answers: Sequence[Answer], own: Sequence[list[str]]) -> Iterator[Match]:
    students = Counter(chain.from_iterable(own))
    sets, sizes = list(map(frozenset, own)), [worth(layer, keys) for keys in own]
    spread, index = Spread(students, Counter(chain.from_iterable(_sources(layer, own, sets)))), Index()
    for number, keys in enumerate(own):
        repeated = [key for key in keys if students[key] > 1]
        for other in index.closest(repeated, _NEIGHBOURS):
            shared = sets[number] & sets[other]
            by_chance = max(STOCK_PHRASE[layer], BY_CHANCE * min(sizes[number], sizes[other]))
            if rare_worth(layer, shared, spread.sources) - by_chance >= SMALLEST_MATCH:
                yield Match(answers[other], answers[number], layer, shared, spread, by_chance)
        index.add(number, repeated)


def _sources(layer: Layer, own: Sequence[list[str]], sets: Sequence[frozenset[str]]) -> list[set[str]]:
    """Return the keys of each text, with those of its versions. Only first versions are indexed, so none drifts."""
    share, enough = _VERSION[layer]
    index, sources = Index(), dict[int, set[str]]()
    for number, keys in enumerate(own):
        needed = min(share * len(keys), enough)
        first = next((n for n in index.closest(keys, 2) if len(sets[n] & sets[number]) >= needed), number)
        if first == number:
            index.add(number, keys)
        sources.setdefault(first, set()).update(keys)
    return list(sources.values())


def with_solution(keys: Mapping[Answer, Keys], solution: Answer, given: Set[str]) -> Iterator[Match]:
    """A right answer naturally has our solution's shape. Only its very lines, names and words count."""
    for layer, every in keys_of(solution).items():
        ours = frozenset(key for key in every if key not in given and key[0] != SHAPE)
        shared = {answer: ours.intersection(layers.get(layer, ())) for answer, layers in keys.items()}
        takers = {answer for answer, its in shared.items() if its and len(its) >= _OF_THE_SOLUTION[layer] * len(ours)}
        # We and the takers are two authors. Whoever else wrote a line of ours shows that it is natural.
        authors = Counter(chain(ours, ours, *(its for answer, its in shared.items() if answer not in takers)))
        for answer in (answer for answer in shared if answer in takers):
            yield Match(answer, solution, layer, shared[answer], Spread(authors, authors), 0.0)
