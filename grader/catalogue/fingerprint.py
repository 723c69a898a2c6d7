"""A digest for each lesson, which changes when that lesson's verdicts could, and not when another lesson does."""

import hashlib
from functools import cache
from pathlib import Path

from grader.catalogue.checks_file import checks_files, digest_of, imported_modules
from grader.catalogue.contents import Catalogue
from grader.language import CATALOGUES, LANGUAGES
from grader.paths import PACKAGE, in_language

# What belongs to single lessons, or only makes their files.
_NOT_THE_ENGINE = ("exercises", "lessons", "authoring", "references")


def fingerprint(catalogue: Catalogue, name: str) -> str:
    lesson = catalogue.lessons[name]
    code = [*checks_files(lesson.checks), *([lesson.source] if lesson.source.is_file() else [])]
    helpers = {path for file in code for path in imported_modules(file, "grader.lessons", PACKAGE / "lessons")[1:]}
    files = [*code, *sorted(helpers), lesson.outline_path, *map(lesson.reference_path, lesson.outline.exercises)]
    for language in LANGUAGES:
        files += [in_language(lesson.notebooks, language) / f"{name}.ipynb", CATALOGUES / language / f"{name}.mo"]
    # The solutions that its own call decide its hidden cases' results.
    beneath = "".join(map(catalogue.code_digest, lesson.outline.exercises))
    return hashlib.sha256(f"{_engine_digest()}{digest_of(files)}{beneath}".encode()).hexdigest()


@cache
def _engine_digest() -> str:
    folders = [path for path in PACKAGE.iterdir() if path.name not in _NOT_THE_ENGINE and path.name[0] != "_"]
    files: list[Path] = [*PACKAGE.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))]
    return digest_of(sorted([*files, *CATALOGUES.glob("*/[!0-9]*.mo")]))
