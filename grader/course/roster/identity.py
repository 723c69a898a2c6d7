"""Who made one hand-in. An id beats a name, and a different id never matches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from grader.course.lms.names import BRIGHTSPACE, CANVAS, MOODLE, is_anonymous
from grader.course.roster.directory import Directory, shares_a_word
from grader.course.roster.people import Person, plain
from grader.course.store.records import Record

_GROUP_WORD = re.compile(r"(?<![a-z])(team|group|gruppe|grupo|equipo|équipe)|(team|group)[ _]?\d*$|グループ|チーム|班")
_NUMBERED = re.compile(r"(?P<name>.*?)[ _-]+\(?(?P<number>\d+)\)?|(?P<first>\d{3,})[ _-]+(?P<rest>.*)")


@dataclass
class Identity:
    # Who handed it in, if that is known.
    person: Person | None = None
    # The members, if it was handed in under a group's name.
    group: list[Person] = field(default_factory=list)
    # Why it is nobody's, and whose it could be.
    problem: str = ""
    could_be: list[Person] = field(default_factory=list)
    # Whether its name is like a group's, though no list has that group.
    unknown_group: bool = False


def identify(records: Sequence[Record], people: Directory) -> dict[str, Identity]:
    """Identify one lesson's hand-ins. Together they show whether their numbers are those of the roster."""
    numbered = [(name, number) for name, number in map(_name_and_number, records) if number]
    agreeing = sum(any(shares_a_word(name, person) for person in people.with_id(number)) for name, number in numbered)
    named = sum(len(people.named(name)) == 1 for name, _ in numbered)
    same_numbers = True if agreeing and 4 * agreeing >= named else False if named > 2 else None
    found = {record.student: _identity(record, people, same_numbers) for record in records}
    in_canvas = [(r.arrival.lms_name, found[r.student]) for r in records if r.arrival.lms == CANVAS]
    # A name that is nothing like its owner's is a group's, if most are so. A single one may be a name that has changed.
    owned = [(name, who) for name, who in in_canvas if who.person and who.person.name not in who.person.ids]
    unlike = {
        name for name, who in owned if who.person and name not in ("", "anon") and not shares_a_word(name, who.person)
    }
    for name, who in in_canvas:
        if not people.named(name):
            _add_canvas_group(who, name, people, name in unlike and len(unlike) > max(1, len(owned) / 2))
    return found


def _name_and_number(record: Record) -> tuple[str, str]:
    arrival = record.arrival
    if arrival.lms:
        return arrival.lms_name, arrival.lms_id if arrival.lms == CANVAS else ""
    found = _NUMBERED.fullmatch(record.student)
    return (found["name"] or found["rest"] or "", found["number"] or found["first"]) if found else (record.student, "")


def _identity(record: Record, people: Directory, same_numbers: bool | None) -> Identity:
    arrival, (name, number) = record.arrival, _name_and_number(record)
    if arrival.nameless:
        return Identity(problem=f"nothing says whose {arrival.file} is")
    whole = arrival.lms_name if arrival.lms else record.student
    # Brightspace writes "<group> - <who uploaded it>".
    pieces = whole.split(" - ") if arrival.lms == BRIGHTSPACE else []
    exact = [] if arrival.lms == CANVAS else people.with_id(whole) or people.named(whole)
    group = next(filter(None, (people.groups.get(plain(each)) for each in (whole, *pieces))), [])
    if group and not exact and arrival.lms != CANVAS:
        return Identity(group=group)
    if arrival.lms == MOODLE:
        found = _by_participant(name, arrival.lms_id, exact, people)
    elif arrival.lms == CANVAS and any(person.canvas_id for person in people.people):
        found = _by_canvas_id(name, number, people)
    elif exact or not number:
        found = _one_of(exact or people.named(pieces[-1] if pieces else ""), whole, people)
    else:
        found = _by_number(name, number, people, same_numbers, is_canvas=arrival.lms == CANVAS)
    return found


def _add_canvas_group(found: Identity, name: str, people: Directory, unlike_its_owner: bool) -> None:
    """Canvas names a group's file after the group, with one member's id."""
    person, named = found.person, people.groups.get(plain(name), [])
    like_a_group = unlike_its_owner or bool(_GROUP_WORD.search(name))
    if named and (person is None or person in named):
        found.group, found.problem = named, ""
    elif person and person.group and like_a_group:
        found.group = people.groups[plain(person.group)]
    else:
        found.unknown_group = bool(person and (like_a_group or named))


def _one_of(found: list[Person], name: str, people: Directory) -> Identity:
    if len(found) == 1:
        return Identity(found[0])
    if found:
        return Identity(problem=f"it could be {' or '.join(map(str, found[:5]))}", could_be=found)
    return Identity(problem="it matches no student", could_be=people.resembling(name))


def _other_id(number: str, named: list[Person]) -> Identity:
    shown = (f"{p.name} ({own})" if (own := p.canvas_id or p.participant) else str(p) for p in named[:5])
    says = f"its id {number} is not that of {' or '.join(shown)}, who has the same name"
    return Identity(problem=says, could_be=named)


def _other_name(number: str, person: Person, named: list[Person]) -> Identity:
    return Identity(problem=f"its number {number} is that of {person}, but its name is not", could_be=[person, *named])


def _by_canvas_id(name: str, number: str, people: Directory) -> Identity:
    if found := people.with_id(number, "canvas"):
        return _one_of(found, name, people)
    named = people.named(name)
    return _other_id(number, named) if any(p.canvas_id for p in named) else _one_of(named, name, people)


def _by_participant(name: str, number: str, named: list[Person], people: Directory) -> Identity:
    # A group's number can equal a participant's, so the name must not speak against it.
    for person in people.with_id(number, "participant"):
        is_hidden = is_anonymous(name) or person.name in person.ids or plain(name + number) == plain(person.ids[0])
        if is_hidden or shares_a_word(name, person):
            return Identity(person)
        if person.participant:
            return _other_name(number, person, named)
    return _other_id(number, named) if any(p.participant for p in named) else _one_of(named, name, people)


def _by_number(name: str, number: str, people: Directory, same_numbers: bool | None, is_canvas: bool) -> Identity:
    """Here the roster's ids may be numbers of another kind, such as the university's own."""
    named, numbered = people.named(name), people.with_id(number)
    if not is_canvas:
        numbered = numbered or [person for person in people.with_id(number, "participant") if person in named]
    agreeing = [p for p in numbered if p in named] or [p for p in numbered if not named and shares_a_word(name, p)]
    named_in_part = named or people.with_word_of(name)
    if agreeing or (numbered and not named_in_part and (name in ("", "anon") or same_numbers or len(number) > 4)):
        return _one_of(agreeing or numbered, name, people)
    if numbered and same_numbers is not False:
        if same_numbers and is_canvas:
            return _one_of(numbered, name, people)
        return _other_name(number, numbered[0], named_in_part)
    lengths = {len(value) for person in named for value in person.ids if value.isdecimal()}
    if lengths and (same_numbers or (same_numbers is None and len(number) in lengths)):
        return _other_id(number, named)
    return _one_of(named, name, people)
