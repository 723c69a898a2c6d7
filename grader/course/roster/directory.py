"""Looking people up by an id or a name, and joining the lists that have the same people."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, lru_cache

from grader.course.roster.people import Person, plain


class Directory:
    def __init__(self, people: Sequence[Person]) -> None:
        self.people = list(people)
        self._index: dict[str, list[Person]] = defaultdict(list)
        self.groups: dict[str, list[Person]] = defaultdict(list)
        for person in people:
            for key in {key for row in person.as_listed for key in _keys_of(row)}:
                self._index[key].append(person)
            if person.group:
                self.groups[plain(person.group)].append(person)

    def with_id(self, value: str, kind: str = "id") -> list[Person]:
        """`kind` is "id" for any id, login or address, or else "canvas" or "participant"."""
        return self._index.get(_id_key(value, kind), [])

    def named(self, name: str) -> list[Person]:
        if not plain(name):
            return []
        if found := self._index.get(f"name:{plain(name)}"):
            return found
        if by_address := self._index.get(f"mail:{name.casefold()}"):
            # "alex" may be an address, or another Alex's first name.
            return list(dict.fromkeys([*by_address, *self.with_word_of(name)]))
        return self._index.get(f"loose:{_without_accents(name)}", [])

    def with_word_of(self, name: str) -> list[Person]:
        return [p for word in re.split(r"[\s,_]+", name) for p in self._index.get(f"word:{_without_accents(word)}", [])]

    def called(self, name: str) -> list[Person]:
        """Return who an instructor may mean: by an id, as the grader shows people, or by name."""
        return self.with_id(name) or self._index.get(f"shown:{plain(name)}") or self.named(name)

    def resembling(self, name: str) -> list[Person]:
        close = _close_matches(_without_accents(name), self._loose_names)
        return list(dict.fromkeys(person for each in close for person in self._index[f"loose:{each}"]))[:3]

    @cached_property
    def _loose_names(self) -> frozenset[str]:
        # Comparing with each name takes too long in a list of a whole university.
        return frozenset(key[6:] for key in self._index if key.startswith("loose:") and len(self.people) <= 2000)


@lru_cache(maxsize=4096)
def _close_matches(name: str, names: frozenset[str]) -> list[str]:
    return get_close_matches(name, names, 6, 0.7)


def shares_a_word(name: str, person: Person) -> bool:
    words = [_without_accents(word) for row in person.as_listed for word in re.split(r"[\s,-]+", row.name)]
    return any(word and word in _without_accents(name) for word in words)


def joined(roster: Sequence[Person], lists: Sequence[Sequence[Person]]) -> list[Person]:
    """Return each person once, with all that is known of them. What a lesson's later list says counts over the rest."""
    # A roster that is a worksheet is that of one assignment, which need not be this lesson's.
    people = [Person(p.name, p.ids, p.row, p.group, rows=(p,)) if p.participant else p for p in roster]
    for listed in lists:
        known = Directory(people)
        pairs = {row: found[0] for row in listed if len(found := _same_person(row, known)) == 1}
        claims = Counter(pairs.values())
        row_of = {person: row for row, person in pairs.items() if claims[person] == 1}
        has_groups, new = any(row.group for row in listed), set(listed) - set(row_of.values())
        people = [_merged(person, row_of[person], has_groups) if person in row_of else person for person in people]
        people += [row for row in listed if row in new]
    return people


def _same_person(row: Person, known: Directory) -> list[Person]:
    for value, kind in ((row.canvas_id, "canvas"), (row.participant, "participant")):
        if value and (found := known.with_id(value, kind)):
            return found
    # A bare number may be another person's in a list from elsewhere.
    by_id = [
        p for value in row.ids for p in known.with_id(value) if not value.isdecimal() or shares_a_word(row.name, p)
    ]
    found = list(dict.fromkeys(by_id or known.named(row.name)))
    return [person for person in found if not (person.canvas_id and row.canvas_id)]


def _merged(person: Person, row: Person, has_groups: bool) -> Person:
    return replace(
        row if row.participant else person,
        name=person.name,
        ids=tuple(dict.fromkeys([*person.ids, *row.ids])),
        row=row.row,
        group=row.group if has_groups else person.group,
        canvas_id=row.canvas_id or person.canvas_id,
        rows=(*person.as_listed, row),
    )


@lru_cache(maxsize=50_000)
def _keys_of(person: Person) -> frozenset[str]:
    keys = {_id_key(value) for value in person.ids} | {f"shown:{plain(str(person))}"}
    keys |= {f"mail:{value.partition('@')[0].casefold()}" for value in person.ids if "@" in value}
    keys |= {_id_key(person.canvas_id, "canvas")} if person.canvas_id else set()
    numbered = filter(None, (re.fullmatch(r"\D+?(\d+)", value) for value in person.ids[:1]))
    keys |= {_id_key(found[1], "participant") for found in numbered}
    words = re.split(r"[\s,]+", person.name)[:12]
    keys |= {f"word:{_without_accents(word)}" for word in words if plain(word)}
    # The surname may stand first or last, and be several words.
    for name in ("".join(words[cut:] + words[:cut]) for cut in range(len(words))):
        keys |= {f"name:{plain(name)}", f"loose:{_without_accents(name)}"}
    return frozenset(keys)


def _id_key(value: str, kind: str = "id") -> str:
    # A spreadsheet drops the zeros in front of a number, and may add ".0".
    text = unicodedata.normalize("NFKC", value).strip().casefold()
    return f"{kind}:" + re.sub(r"^0*(\d+)(\.0)?$", r"\1", text)


def _without_accents(name: str) -> str:
    return plain(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name)))
