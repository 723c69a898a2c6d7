"""A student's saved notebooks, one per lesson, as seen from one folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from grader.catalogue import Catalogue
from grader.checking.checker import Checker, Observer
from grader.checking.extract.notebook_file import NotANotebook
from grader.checking.extract.program import Program
from grader.checking.extract.stand_ins import read_percent_file, stand_in
from grader.checking.extract.work import Work
from grader.checking.nearby import Nearby
from grader.checking.saved_notebooks import SavedNotebook, read_notebook
from grader.rules import Rules


class WorkFolder:
    def __init__(self, catalogue: Catalogue, path: Path, observer: Observer, rules: Rules | None = None) -> None:
        self.catalogue, self.path = catalogue, path
        self._observer, self._rules = observer, rules
        self.nearby = Nearby(catalogue, path)
        self._checkers: dict[str, Checker] = {}

    def checker_for(self, work: Work) -> Checker:
        """Return a checker for `work`, which may build on the notebooks in this folder."""
        return Checker(self.catalogue, work, self._observer, elsewhere=self.passing, rules=self._rules)

    def checker(self, lesson: str) -> Checker:
        if lesson not in self._checkers:
            self._checkers[lesson] = self.checker_for(self._read(lesson))
        return self._checkers[lesson]

    def saved(self, lesson: str) -> SavedNotebook | None:
        """Return the copy of a lesson that has been worked in: under its own name, or else the furthest along."""
        copies = []
        for path in self.nearby.to_build_on(lesson):
            with suppress(NotANotebook):
                copies.append(read_notebook(path, lesson))

        def merit(copy: SavedNotebook) -> tuple[bool, int, float]:
            count = len(copy.attempted(self.catalogue))
            return count > 0 and copy.path.stem == lesson, count, copy.path.stat().st_mtime

        return max(copies, key=merit) if len(copies) > 1 else next(iter(copies), None)

    def _read(self, lesson: str) -> Work:
        script = self.path / f"{lesson}.py"
        if script.is_file() and not script.with_suffix(".ipynb").is_file():
            return read_percent_file(script)
        return saved.work(self.catalogue) if (saved := self.saved(lesson)) else Work([])

    def passing(self, name: str) -> Program | None:
        return self.checker(self.catalogue.homes[name].name).passing(name)

    def for_experiments(self, name: str) -> Program | None:
        """Return the student's part if it passes, on as many of their own parts as pass; else the stand-in."""
        own = self.passing(name)
        if own is None:
            return stand_in(self.catalogue, name)
        return replace(own, parts=tuple(self.for_experiments(part.name) or part for part in own.parts))
