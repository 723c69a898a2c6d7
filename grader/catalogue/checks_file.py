"""Importing a lesson's checks from wherever they lie, with the helper modules beside them."""

import hashlib
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from grader.paths import CHECKS_PACKAGE

if TYPE_CHECKING:
    from grader.contract import Exercise


def imported_modules(path: Path, package: str, folder: Path) -> list[Path]:
    """Return `path` and the modules of `package`, which lies in `folder`, that it imports directly or not."""
    # Not through `ast`: every command asks, and parsing a whole lesson takes many times as long.
    pattern = re.compile(rf"^[ \t]*from {re.escape(package)}\.?(\w*) import (\([^)]*\)|.*)", re.MULTILINE)
    found = [path]
    for file in found:
        for module, names in pattern.findall(file.read_text(encoding="utf-8-sig", errors="replace")):
            named = [folder / f"{name}.py" for name in ([module] if module else re.findall(r"\w+", names))]
            found += [new for new in dict.fromkeys(named) if new not in found and new.is_file()]
    return found


def checks_files(checks: Path) -> list[Path]:
    """Return a checks file, and the helpers that it takes with `from .helper import ...`."""
    return imported_modules(checks, "", checks.parent)


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes() if path.is_file() else b"").digest())
    return digest.hexdigest()


def import_checks(checks: Path) -> ModuleType:
    files = checks_files(checks)
    # Named by place and content, so that two lessons, or two versions of one, never share a module.
    package = CHECKS_PACKAGE + hashlib.sha256(f"{checks}{digest_of(files)}".encode()).hexdigest()[:12]
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(checks.parent)]
        invalidate_caches()
    # All at once, since the sandbox could not read a helper that a driver imports as it runs.
    return [import_module(f"{package}.{file.stem}") for file in files][0]


def load_checks(checks: Path) -> dict[str, "Exercise"]:
    return {exercise.name: replace(exercise, defined_in=str(checks)) for exercise in import_checks(checks).EXERCISES}
