"""From the matches of single answers to the list that a person reads."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum

from grader.course.reports.class_results import ClassResults
from grader.course.similarity.answers import Answer, Author, answers_by_question, authors_of, keys_of
from grader.course.similarity.fingerprints import Layer
from grader.course.similarity.known import Known, solutions_of
from grader.course.similarity.matches import Match, between_students, with_solution
from grader.course.similarity.mistakes import Mistakes, SharedMistake
from grader.course.similarity.weights import ALL_MISTAKES, HABIT, LISTED_FROM, MISTAKE, NATURAL, NATURAL_IN_A_RING


@dataclass
class InLesson:
    """What two authors share in one lesson. `right` is None for our solution."""

    left: Author
    right: Author | None
    matches: list[Match] = field(default_factory=list)
    mistakes: list[SharedMistake] = field(default_factory=list)
    weight: float = 0

    @property
    def authors(self) -> list[Author]:
        return [self.left, *filter(None, [self.right])]


_ByPair = dict[frozenset[Hashable], list[InLesson]]


@dataclass
class Pair:
    # The heaviest first.
    lessons: list[InLesson]
    weight: float

    @property
    def authors(self) -> list[Author]:
        return self.lessons[0].authors


@dataclass
class Finding:
    """Two or more students, and the fewest pairs that link them all, the heaviest first. Or one student who pasted."""

    pairs: list[Pair]

    @property
    def weight(self) -> float:
        return self.pairs[0].weight

    @property
    def authors(self) -> list[Author]:
        found = {author.identity: author for pair in reversed(self.pairs) for author in pair.authors}
        return sorted(found.values(), key=lambda author: author.name)


@dataclass
class Similarity:
    alike: list[Finding] = field(default_factory=list)
    pasted: list[Finding] = field(default_factory=list)
    # For each lesson, how many hand-ins were compared.
    compared: dict[str, int] = field(default_factory=dict)
    without_solution: list[str] = field(default_factory=list)
    # How many pairs would be listed if they were not one student's, or one group's.
    allowed: int = 0


def find_similar(results: ClassResults, lessons: Sequence[str] = ()) -> Similarity:
    """Compare the hand-ins of `lessons`, or of all."""
    chosen = [lesson for lesson in results.lessons if not lessons or lesson in lessons]
    found, known = Similarity(), Known()
    apart: _ByPair = defaultdict(list)
    together: _ByPair = defaultdict(list)
    for lesson, assignment in results.course.assignments.items():
        if chosen and lesson <= chosen[-1]:
            known.learn(assignment)
        if lesson in chosen:
            authors, solutions = authors_of(results, lesson), solutions_of(assignment)
            found.compared[lesson] = len(authors)
            found.without_solution += [] if solutions else [lesson]
            for shared in _in_lesson(authors, solutions, known):
                by_pair = together if shared.right and shared.left.circle & shared.right.circle else apart
                by_pair[frozenset(author.identity for author in shared.authors)].append(shared)
    pairs, found.allowed = _listed(list(apart.values())), len(_listed(list(together.values())))
    found.alike = _linked(pair for pair in pairs if len(pair.authors) == 2)
    found.pasted = [Finding([pair]) for pair in pairs if len(pair.authors) == 1]
    return found


def _in_lesson(authors: list[Author], solutions: dict[str, list[str]], known: Known) -> Iterable[InLesson]:
    found: dict[tuple[Author, Author | None], InLesson] = {}
    for name, answers in answers_by_question(authors).items():
        for match in _matches(answers, solutions.get(name, []), known):
            assert match.left.author
            pair = match.left.author, match.right.author
            found.setdefault(pair, InLesson(*pair)).matches.append(match)
    mistakes = Mistakes(authors)
    for shared in found.values():
        shared.mistakes = list(mistakes.shared(shared.left, shared.right)) if shared.right else []
    return found.values()


def _matches(answers: list[Answer], solutions: list[str], known: Known) -> Iterator[Match]:
    keys = {answer: keys_of(answer) for answer in answers}
    yield from between_students(keys, known.usual)
    # Of a solution's languages, each student is held against the one that they are closest to.
    closest: dict[Answer, list[Match]] = {}
    for text in solutions:
        own = defaultdict(list)
        for match in with_solution(keys, Answer(None, answers[0].name, answers[0].written, text), known.given):
            own[match.left].append(match)
        for answer, matches in own.items():
            closest[answer] = max(closest.get(answer, []), matches, key=lambda its: sum(m.weights()[0] for m in its))
    yield from (match for matches in closest.values() for match in matches)


def _listed(candidates: list[list[InLesson]]) -> list[Pair]:
    """Return the pairs that weigh enough, the heaviest first."""
    pairs = [_weighed(lessons, NATURAL) for lessons in candidates]
    alike = (pair for pair in pairs if pair.weight >= LISTED_FROM and len(pair.authors) == 2)
    in_rings = {author.identity for pair in alike for author in pair.authors}
    for place, pair in enumerate(pairs):
        if any(author.identity in in_rings for author in pair.authors):
            pairs[place] = _weighed(candidates[place], NATURAL_IN_A_RING)
    return sorted((pair for pair in pairs if pair.weight >= LISTED_FROM), key=lambda pair: -pair.weight)


def _weighed(lessons: list[InLesson], natural: Mapping[Layer, float]) -> Pair:
    """What recurs, such as a habit or a helper function, counts once."""
    counted, left_for_mistakes = set[str](), ALL_MISTAKES
    for shared in lessons:
        by_layer: dict[Layer, list[tuple[float, float]]] = defaultdict(list)
        for match in shared.matches:
            by_layer[match.layer].append(match.weights(counted))
            counted |= match.shared
        shared.weight = min(MISTAKE * len(shared.mistakes), left_for_mistakes)
        left_for_mistakes -= shared.weight
        for layer, weights in by_layer.items():
            by_students, by_sources = map(fsum, zip(*weights, strict=True))
            shared.weight += max(by_students, by_sources - natural[layer])
    best, *others = sorted(lessons, key=lambda shared: -shared.weight)
    further = [shared for shared in others if shared.weight > HABIT]
    return Pair([best, *further], best.weight + fsum(shared.weight - HABIT for shared in further))


def _linked(pairs: Iterable[Pair]) -> list[Finding]:
    """Join pairs that have a student in common. They come heaviest first, and so do the findings."""
    towards: dict[Hashable, Hashable] = {}

    def head(student: Hashable) -> Hashable:
        while (above := towards.setdefault(student, student)) != student:
            towards[student] = student = towards[above]
        return student

    links = []
    for pair in pairs:
        one, other = (head(author.identity) for author in pair.authors)
        if one != other:
            towards[other] = one
            links.append(pair)
    findings = defaultdict(list)
    for pair in links:
        findings[head(pair.authors[0].identity)].append(pair)
    return list(map(Finding, findings.values()))
