"""A notebook's statements in one row, and for each name the places in that row that do something with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from grader.checking.extract.statements import Statement, parse_cell

Places = defaultdict[str, list[int]]


class Index:
    def __init__(self, cells: Sequence[str], stubs: Collection[str]) -> None:
        self.statements: list[Statement] = []
        self.cell_of: list[int] = []
        # Why each cell that is not Python is not.
        self.errors: dict[int, SyntaxError] = {}
        self._stubs = stubs
        self.binding: Places = defaultdict(list)
        self.reading: Places = defaultdict(list)
        self.altering: Places = defaultdict(list)
        self.poking: Places = defaultdict(list)
        self.passing_on: Places = defaultdict(list)
        self.checking: Places = defaultdict(list)
        for number, source in enumerate(cells):
            parsed = parse_cell(source)
            if isinstance(parsed, SyntaxError):
                self.errors[number] = parsed
                continue
            for statement in parsed:
                if not any(map(self._is_unanswered, statement.waits_for or ())):
                    self._add(statement, number)

    def _add(self, statement: Statement, cell: int) -> None:
        does = statement.does
        tables = [
            (self.binding, does.binds),
            (self.checking if statement.kind == "check" else self.reading, does.reads - {"check", "grader"}),
            (self.altering, does.alters),
            (self.poking, does.pokes),
            (self.passing_on, does.passes_on if statement.kind != "check" else set()),
        ]
        for table, names in tables:
            for name in names:
                table[name].append(len(self.statements))
        self.statements.append(statement)
        self.cell_of.append(cell)

    def _is_unanswered(self, name: str) -> bool:
        return any(self.is_blank(place) for place in self.binding[name][-1:])

    def is_blank(self, place: int) -> bool:
        return self.statements[place].blank or self.statements[place].text in self._stubs

    def is_own(self, name: str) -> bool:
        """Say whether `name` only ever stands for a function or class that the notebook defines."""
        return name in self._own

    @cached_property
    def _own(self) -> set[str]:
        kinds = {name: {self.statements[place].kind for place in places} for name, places in self.binding.items()}
        return {name for name, found in kinds.items() if found == {"definition"}}

    @cached_property
    def patching(self) -> set[int]:
        """The places that may set an attribute of an object that they are given, themselves or through a function."""
        found = {place for place, statement in enumerate(self.statements) if statement.does.patches}
        pending, seen = [place for place in found if self.statements[place].does.defers], set[str]()
        while pending:
            for name in self.statements[pending.pop()].does.binds - seen:
                seen.add(name)
                pending += self.reading[name]
                found.update(self.reading[name])
        # A mere list of names hands the function on, and changes nothing until something else calls it.
        return {place for place in found if (it := self.statements[place]).kind != "data" or it.does.calls}

    def names_imported_from(self, packages: Iterable[str]) -> set[str]:
        wanted = set(packages)
        return {
            name for s in self.statements if s.kind == "import" and s.does.imports & wanted for name in s.does.binds
        }
