"""The answers to compare, and whose they are."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from grader.course.reports.class_results import ClassResults
from grader.course.roster.identity import identify
from grader.course.roster.people import Person, plain
from grader.course.similarity.fingerprints import Layer, prints_of
from grader.course.similarity.tokens import visible
from grader.course.store.records import NOT_GRADED, Record, Score

# A larger group is a section of the class, whose members work alone unless the policy says otherwise.
_LARGEST_TEAM = 8
Keys = dict[Layer, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Author:
    record: Record
    name: str
    # The same in every lesson, also where an LMS names the student's files in another way.
    identity: Hashable
    # The people and teams behind the hand-in. Two authors with one in common may share their work.
    circle: frozenset[Hashable]


@dataclass(frozen=True, eq=False)
class Answer:
    # None for our solution.
    author: Author | None
    name: str
    written: bool
    text: str


def authors_of(results: ClassResults, lesson: str) -> list[Author]:
    """Return the authors of a lesson's hand-ins, without those that the instructor has left out."""
    matching, in_groups = results.matching[lesson], results.course.policy.groups.get(lesson)
    records = [record for record in results.by_lesson[lesson] if results.stated.get(record.key, True)]
    groups, authors = matching.directory.groups, []
    for record, people in zip(records, _people_behind(results, lesson, records), strict=True):
        teams = {plain(person.group) for person in people if person.group and in_groups is not False}
        teams = {team for team in teams if in_groups or len(groups[team]) <= _LARGEST_TEAM}
        person = matching.person_of.get(record.student)
        identity = (person and results.in_the_term(person, record)) or record.student
        authors.append(Author(record, results.name_of(record), identity, frozenset([*people, *teams])))
    return authors


def _people_behind(results: ClassResults, lesson: str, records: list[Record]) -> Iterator[list[Person]]:
    """The matching gives a hand-in to nobody if its student has two, or if its group's members have their own."""
    matching = results.matching[lesson]
    people = matching.directory
    identities = identify(records, people) if results.is_listed(lesson) else {}
    for record in records:
        found = list(matching.members.get(record.student, []))
        if stated := results.stated.get(record.key):
            found += [person for name in stated for person in people.called(name) or people.groups.get(plain(name), [])]
        elif who := identities.get(record.student):
            found += [*who.group, *filter(None, [who.person])]
        yield found or ([] if identities else people.named(record.student))


def answers_by_question(authors: list[Author]) -> dict[str, list[Answer]]:
    found = defaultdict(list)
    for author in authors:
        for score in author.record.scores:
            if answer := answer_of(author, score):
                found[score.name].append(answer)
    return found


def answer_of(author: Author, score: Score) -> Answer | None:
    text = "" if score.found in ("unanswered", *NOT_GRADED) else score.message if score.written else score.code
    return Answer(author, score.name, score.written, visible(text)) if text else None


def keys_of(answer: Answer) -> Keys:
    """They keep the order of the text, so that every run gives the same list."""
    layers = prints_of(answer.text, answer.written)
    return {layer: tuple(dict.fromkeys(each.key for each in prints)) for layer, prints in layers.items()}
