"""Which statements could make a difference to an answer. Running just those gives what running all would give.

Each statement and each name is looked at a fixed number of times, so the time is linear in the notebook's length.
"""

import builtins
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from itertools import pairwise

from grader.checking.extract.effects import ANY, FILES, MODULES
from grader.checking.extract.index import Index, Places
from grader.checking.extract.program import IN_SCOPE
from grader.checking.extract.statements import FOR_THE_STUDENT

_ALWAYS_THERE = {*IN_SCOPE, *vars(builtins), "display", "get_ipython", *FOR_THE_STUDENT, FILES, MODULES}


class Relevance:
    """The statements above the place `end` that matter to `name`. The names in `parts` are supplied."""

    def __init__(self, index: Index, name: str, parts: Collection[str], end: int, skipped: Collection[int]) -> None:
        self._index, self._name, self._parts, self._end, self._skipped = index, name, parts, end, skipped
        self._pending: list[tuple[Callable[[str], None], str]] = []
        self._done: set[tuple[Callable[[str], None], str]] = set()
        # Definitions that a later one replaces, and the places that were taken since this was last emptied.
        self._replaced: list[int] = []
        self._newly: list[int] = []
        self.places: set[int] = set()
        # The parts that those read, and the names that they read and no statement binds.
        self.parts: set[str] = set()
        self.unbound: set[str] = set()
        self._ask(self._need, [name])
        if self.unbound:
            self._include(self._above(index.binding, ANY))
        # What the answer is made of, as opposed to what is run in case it matters.
        self.core, self.core_parts = frozenset(self.places), frozenset(self.parts)
        self.core_unbound = frozenset(self.unbound)
        self._add_replaced()

    def add_surroundings(self) -> None:
        """Add what a kernel that has run the cells already holds: changes to torch, and what errors left undone."""
        index = self._index
        self._ask(self._watch_object, {*IN_SCOPE, *index.names_imported_from(["torch", "numpy", "math"])} - {"device"})
        self._include(anywhere := self._above(index.binding, ANY))
        if any(index.statements[place].does.dynamic for place in anywhere):
            self._include(place for place in range(self._end) if index.statements[place].waits_for is None)
        # For each cell, the place above which all that can fail is in.
        covered: dict[int, int] = {}
        waiting = list(self.places)
        while waiting or self._replaced:
            self._newly = []
            self._add_replaced()
            for place in waiting:
                self._include(self._risks_above(place, covered))
            waiting = self._newly

    def _risks_above(self, place: int, covered: dict[int, int]) -> list[int]:
        index, cell = self._index, self._index.cell_of[place]
        if index.statements[place].waits_for is not None:
            return []
        start = covered.get(cell) or bisect_left(index.cell_of, cell)
        covered[cell] = max(start, place)
        above = ((other, index.statements[other]) for other in range(start, place))
        return [other for other, statement in above if statement.may_fail and statement.waits_for is None]

    def _add_replaced(self) -> None:
        while self._replaced:
            self._include([self._replaced.pop()])

    def _above(self, table: Places, name: str) -> list[int]:
        places = table.get(name, [])
        return places[: bisect_left(places, self._end)]

    def _ask(self, rule: Callable[[str], None], names: Iterable[str]) -> None:
        """Apply a rule once to each name, and then all the rules that this calls for."""
        self._queue(rule, names)
        while self._pending:
            rule, name = self._pending.pop()
            rule(name)

    def _queue(self, rule: Callable[[str], None], names: Iterable[str]) -> None:
        for name in names:
            if (rule, name) not in self._done:
                self._done.add((rule, name))
                self._pending.append((rule, name))

    def _include(self, places: Iterable[int]) -> None:
        self._take(places)
        self._ask(self._need, ())

    def _take(self, places: Iterable[int]) -> None:
        for place in places:
            statement = self._index.statements[place]
            if place in self.places or place in self._skipped or statement.kind in ("check", "idle"):
                continue
            made = statement.does.binds or statement.does.alters
            if not made or not all(name in self._parts for name in made):
                self.places.add(place)
                self._newly.append(place)
                self._queue(self._need, statement.does.reads)

    def _need(self, name: str) -> None:
        """The value of `name` matters."""
        index = self._index
        if name in self._parts:
            self.parts.add(name)
            return
        binding = self._above(index.binding, name)
        if not (binding or self._above(index.altering, name) or name in _ALWAYS_THERE):
            self.unbound.add(name)
        replaced = set() if self._above(index.passing_on, name) else self._replaced_among(binding, name)
        self._replaced += replaced
        self._take(place for place in binding if place not in replaced)
        kinds = {index.statements[place].kind for place in binding}
        if name in IN_SCOPE:
            return
        altering = self._above(index.altering, name)
        if name in (FILES, MODULES):
            self._follow([place for place in altering if index.statements[place].waits_for is None])
            return
        self._follow(altering + (self._above(index.poking, name) if "definition" in kinds else []))
        if name == self._name or kinds & {"definition", "import", "alias"}:
            self._queue(self._watch_object, [name])
        if kinds & {"data", "other"} or any(index.statements[place].does.defers for place in altering):
            self._queue(self._watch_readers, [name])

    def _replaced_among(self, binding: list[int], name: str) -> set[int]:
        statements = self._index.statements
        return {
            place
            for place, following in pairwise(binding)
            if statements[place].kind == statements[following].kind == "definition"
            and name not in statements[following].does.reads
            and following not in self._skipped
        }

    def _watch_object(self, name: str) -> None:
        """The attributes of the function, class or module called `name` matter, under any other name too."""
        index = self._index
        self._follow(
            [place for place in self._above(index.altering, name) if index.statements[place].waits_for is None]
        )
        for place in self._above(index.passing_on, name):
            if index.statements[place].waits_for is None and not self._is_an_exercise(place):
                self._follow([place] if place in index.patching else [])
                self._queue(self._watch_object, index.statements[place].does.binds - {ANY})

    def _watch_readers(self, name: str) -> None:
        """Whatever reads `name` could change what matters. Using an exercise is taken to change nothing."""
        index = self._index
        if name in self._parts or name == self._name or index.checking.get(name):
            return
        for place in self._above(index.reading, name):
            if index.statements[place].waits_for is None and not self._is_an_exercise(place):
                self._take([place])
                self._queue(self._watch_readers, index.statements[place].does.binds - {ANY})

    def _follow(self, places: list[int]) -> None:
        """Take statements that change something, and for those that only define the change, all that could call it."""
        self._take(places)
        for does in (self._index.statements[place].does for place in places):
            self._queue(self._watch_readers, does.binds - {ANY} if does.defers else ())

    def _is_an_exercise(self, place: int) -> bool:
        statement = self._index.statements[place]
        return statement.kind == "definition" and any(self._index.checking.get(name) for name in statement.does.binds)
