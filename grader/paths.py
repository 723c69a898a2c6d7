"""Where the course's files are: beside the package in a checkout, inside it in a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# How the name of every module that holds a lesson's checks begins.
CHECKS_PACKAGE = "grader_checks_"


def _locate(folder: str) -> Path:
    packaged = PACKAGE / f"_{folder}"
    return packaged if packaged.is_dir() else PACKAGE.parent / folder


NOTEBOOKS = _locate("notebooks")
SOLUTIONS = _locate("solutions")
# Holds pyproject.toml, constraints.txt, environment.yml and the licence.
PROJECT = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent


def in_language(folder: Path, language: str) -> Path:
    """Return where a folder of lessons keeps an edition."""
    return folder if language == "en" else folder / language
