"""What `grader check` last found in each saved notebook. Class grading never reads it."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from platformdirs import user_cache_path

from grader.catalogue import Catalogue
from grader.catalogue.checks_file import digest_of
from grader.catalogue.fingerprint import fingerprint
from grader.checking.judge.result import Result
from grader.checking.nearby import Nearby
from grader.checking.saved_notebooks import SavedNotebook

# All that the terminal shows of a result.
_KEPT = ("exercise", "status", "headline", "details", "mistake", "notes", "printed", "language")


class ResultCache:
    def __init__(self, catalogue: Catalogue, conditions: str) -> None:
        """`conditions` describes how answers are run: the device and the limits."""
        self._catalogue, self._conditions = catalogue, conditions
        self._folder = Path(os.environ.get("GRADER_CACHE") or user_cache_path("transformer-workbook")) / "results"
        self._file_digest = cache(lambda path: digest_of([path]))
        self._nearby = cache(lambda folder: Nearby(catalogue, folder))

    def key(self, saved: SavedNotebook) -> str:
        """Return a digest of everything that could change this notebook's results."""
        # Where an earlier lesson's solution is not at hand, an answer runs on the student's own.
        earlier = [name for name in self._catalogue.lessons if name < saved.lesson]
        nearby = self._nearby(saved.path.parent)
        files = [(*nearby.to_build_on(name), saved.path.with_name(f"{name}.py")) for name in earlier]
        beside = [self._file_digest(path) for paths in files for path in paths]
        # A text cell counts only if it is an answer cell that was turned into text.
        exercises = self._catalogue.lessons[saved.lesson].outline.exercises
        cells = [(c.kind, c.label, c.source) for c in saved.cells if c.kind == "code" or c.label in exercises]
        return _digest([self._shared, saved.lesson, saved.edition, saved.language, cells, beside])

    @cached_property
    def _shared(self) -> str:
        lessons = [fingerprint(self._catalogue, name) for name in self._catalogue.lessons]
        # Each installed package has a folder here that is named with its version.
        packages = [sorted(path.name for path in Path(place).glob("*-info")) for place in sys.path if place]
        return _digest([self._conditions, sys.version, sys.prefix, packages, lessons])

    def read(self, saved: SavedNotebook, key: str) -> list[Result] | None:
        try:
            seal, _, text = self._path(saved).read_text(encoding="ascii").partition("\n")
        except (OSError, ValueError):
            return None
        if seal != _digest([key, text]):
            return None
        return [
            Result(**kept | {name: tuple(kept[name]) for name in ("details", "notes")}) for kept in json.loads(text)
        ]

    def write(self, saved: SavedNotebook, key: str, results: Sequence[Result]) -> None:
        # Running out of time or memory may be the fault of a busy machine.
        if any(result.status in ("timeout", "crashed") or result.mistake == "out-of-memory" for result in results):
            return
        text = json.dumps([{name: getattr(result, name) for name in _KEPT} for result in results])
        # A cache that cannot be written only costs time, and one that is half written has no valid seal.
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(saved).write_text(f"{_digest([key, text])}\n{text}", encoding="ascii")

    def _path(self, saved: SavedNotebook) -> Path:
        # One file for each notebook, so the cache does not grow with every edit.
        return self._folder / _digest([str(saved.path.resolve())])[:32]


def _digest(facts: list[object]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
