"""Who gets the grade of each hand-in of a lesson. Where it could be either of two, it is neither."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from grader.course.lms.names import BRIGHTSPACE, MOODLE, is_anonymous
from grader.course.roster.directory import Directory
from grader.course.roster.identity import Identity, identify
from grader.course.roster.people import Person, plain
from grader.course.store.doubts import Doubt
from grader.course.store.records import Record

# A larger group is a section of the class, unless a hand-in bears its name or the policy says otherwise.
_LARGEST_TEAM = 8
_Teams = dict[frozenset[Person], list[Record]]


@dataclass
class Matching:
    directory: Directory
    # For the student of a hand-in: who handed it in, unless it bears a group's name, and all who get its grade.
    person_of: dict[str, Person] = field(default_factory=dict)
    members: dict[str, list[Person]] = field(default_factory=dict)
    # Those who get no grade because several hand-ins could be theirs.
    contested: set[Person] = field(default_factory=set)
    doubts: list[Doubt] = field(default_factory=list)

    def without_hand_in(self) -> list[Person]:
        present = self.contested.union(*self.members.values())
        return [person for person in self.directory.people if person not in present]


def match(
    records: Sequence[Record], people: Directory, stated: Mapping[str, Sequence[str]], in_groups: bool | None = None
) -> Matching:
    """`stated` is the instructor's word on whose a hand-in is, and `in_groups` on whether the lesson is group work."""
    records = [record for record in records if stated.get(record.student, True)]
    found = identify([record for record in records if record.student not in stated], people)
    found |= {r.student: _as_stated(stated[r.student], people) for r in records if r.student in stated}
    return _matching(records, people, found, in_groups)


def match_without_a_list(records: Sequence[Record], people: Directory, stated: Mapping[str, Sequence[str]]) -> Matching:
    """Here `people` are made from the hand-ins' own names and the stated ones."""
    records = [record for record in records if stated.get(record.student, True)]
    by_name, found = {person.name: person for person in people.people}, {}
    for record in records:
        members = [by_name[name] for name in dict.fromkeys(stated.get(record.student, [record.student]))]
        found[record.student] = Identity(members[0]) if len(members) == 1 else Identity(group=members)
    result = _matching(records, people, found, False)
    namesakes = Counter(record.arrival.lms_name for record in records if record.arrival.lms in (MOODLE, BRIGHTSPACE))
    for record in (record for record in records if record.student not in stated):
        if record.arrival.nameless:
            result.doubts.append(Doubt("whose", *record.key, f"nothing says whose {record.arrival.file} is"))
        elif namesakes[record.arrival.lms_name] > 1 and not is_anonymous(record.arrival.lms_name):
            result.doubts.append(Doubt("whose", *record.key, "another student has the same name", "namesake"))
    return result


def _matching(
    records: Sequence[Record], people: Directory, found: Mapping[str, Identity], in_groups: bool | None
) -> Matching:
    result = Matching(people)
    own: dict[Person, list[Record]] = defaultdict(list)
    for record in records:
        who = found[record.student]
        if who.problem:
            result.doubts.append(Doubt("whose", *record.key, who.problem, choices=tuple(map(str, who.could_be[:5]))))
        elif who.unknown_group:
            says = f"it seems to be a group's, but only {who.person} is known to belong to that group"
            result.doubts.append(Doubt("group", *record.key, says))
        if who.person and not who.group:
            own[who.person].append(record)
    for person, claims in own.items():
        _give_own(result, person, claims)
    _share(result, records, found, in_groups)
    return result


def _as_stated(names: Sequence[str], people: Directory) -> Identity:
    members = []
    for name in names:
        found = people.called(name)
        if len(found) > 1 or not (found := found or people.groups.get(plain(name), [])):
            how = "several students" if found else "no student"
            return Identity(problem=f"it was said to be {name}'s, which names {how}", could_be=found)
        members += found
    members = list(dict.fromkeys(members))
    return Identity(members[0]) if len(members) == 1 else Identity(group=members)


def _give_own(result: Matching, person: Person, claims: list[Record]) -> None:
    if len(claims) == 1:
        result.person_of[claims[0].student], result.members[claims[0].student] = person, [person]
        return
    result.contested.add(person)
    says = f"{person} has hand-ins as {' and as '.join(record.student for record in claims[:5])}, so none counts"
    result.doubts += [Doubt("whose", *record.key, says, "several", acceptable=False) for record in claims]


def _share(result: Matching, records: Sequence[Record], found: Mapping[str, Identity], in_groups: bool | None) -> None:
    """Give each group's hand-in to the members who have none of their own."""
    teams: _Teams = defaultdict(list)
    singles: _Teams = defaultdict(list)
    for record in records:
        person = result.person_of.get(record.student)
        if group := found[record.student].group:
            teams[frozenset(group)].append(record)
        elif person and len(group := result.directory.groups.get(plain(person.group), [])) > 1:
            # Moodle names a group's hand-in after the group. Its column Group may also be that of tutorials.
            by_moodle = any(row.participant and row.group for row in person.as_listed)
            if in_groups or not by_moodle:
                singles[frozenset(group)].append(record)
    is_sure = in_groups is not None or any(all(person.group for person in team) for team in teams)
    if in_groups or (in_groups is None and (is_sure or _looks_like_group_work(singles))):
        for team, own in singles.items():
            teams[team] += own
    each_alone = sum(len(own) == len(team) and not _alike(own) for team, own in singles.items())
    is_a_guess = not is_sure and 2 * each_alone >= len(singles) > 0
    places = {person: place for place, person in enumerate(result.directory.people)}
    taken = {*result.person_of.values(), *result.contested}
    for team, own in teams.items():
        rest, named = sorted(team - taken, key=places.__getitem__), [r for r in own if found[r.student].group]
        taken |= team
        if is_shared := _alike(own) or len(named) == 1:
            result.members.setdefault((named or own)[0].student, []).extend(rest)
        else:
            result.contested |= set(rest)
        if not _alike(own) and (rest or named):
            students = " and as ".join(record.student for record in own[:8])
            says = f"its group has different hand-ins, as {students}"
            result.doubts += [Doubt("group", *record.key, says, students, acceptable=is_shared) for record in own]
        elif len(named) == len(own) == 1 and len(rest) < len(team):
            says = f"{min(team - set(rest), key=places.__getitem__)} has another hand-in, which counts for them"
            result.doubts.append(Doubt("group", *own[0].key, says, "another"))
        elif rest and is_a_guess and not named:
            says = "it would count for its whole group, but in other groups each member handed in their own"
            result.doubts.append(Doubt("group", *own[0].key, f"{says}: see [groups] in policy.toml", "guess"))


def _looks_like_group_work(singles: _Teams) -> bool:
    several = sum(len(own) > 1 for own in singles.values())
    return all(len(team) <= _LARGEST_TEAM for team in singles) and (several < 2 or 2 * several <= len(singles))


def _alike(records: Sequence[Record]) -> bool:
    return len({record.history.counting or record.student for record in records}) == 1
