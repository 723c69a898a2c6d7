"""A student's working copy of the notebooks, which no update or rebuild overwrites."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from grader.checking.notebook_file import read_language
from grader.errors import GraderError
from grader.language import LANGUAGES, _, known
from grader.paths import NOTEBOOKS, PACKAGE, in_language

# Defaults only, which a student's own settings override. A laptop's screen would cut off lines that do not wrap.
_JUPYTER_DEFAULTS = PACKAGE / "lessons" / "jupyterlab"


def lessons_in(language: str) -> list[Path]:
    return sorted(in_language(NOTEBOOKS, known(language)).glob("*.ipynb"))


def default_language() -> str:
    """English, unless this is a handout of another edition."""
    return next((language for language in LANGUAGES if lessons_in(language)), LANGUAGES[0])


def fill_workspace(folder: Path, language: str = LANGUAGES[0]) -> list[Path]:
    """Copy in the lessons that `folder` lacks, and return them. A file that is there is never touched."""
    if folder.resolve().is_relative_to(NOTEBOOKS):
        raise GraderError(
            _("{folder} is rewritten by updates: choose another folder for your work.").format(folder=folder)
        )
    if not (lessons := lessons_in(language)):
        raise GraderError(_("This copy of the course has no lessons in {language}.").format(language=language))
    folder.mkdir(parents=True, exist_ok=True)
    missing = [lesson for lesson in lessons if not (folder / lesson.name).exists()]
    return [Path(shutil.copyfile(lesson, folder / lesson.name)) for lesson in missing]


def in_another_language(folder: Path, language: str) -> list[Path]:
    """Return the lessons in `folder` that are of another edition."""
    found = []
    for lesson in lessons_in(language):
        with suppress(GraderError, ValueError):
            found += [folder / lesson.name] if read_language(folder / lesson.name) != language else []
    return found


def jupyter_command(root: Path, page: str) -> list[str]:
    """Return the command that serves a folder in JupyterLab, and opens a page of it."""
    options = [f"--ServerApp.root_dir={root.resolve()}", f"--LabApp.default_url={page}"]
    options.append(f"--LabApp.app_settings_dir={_JUPYTER_DEFAULTS}")
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return [sys.executable, "-m", "jupyterlab", *options, *as_root]
