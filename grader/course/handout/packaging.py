"""The package's own files and requirements, for the bundles that carry it elsewhere."""

import re
import tomllib
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from grader.course.store.files import replacing
from grader.paths import PACKAGE, PROJECT

# Named one by one, so that nothing else that lies in the package can reach a student.
STUDENTS_HALF = (
    "catalogue",
    "checking",
    "contract",
    "exercises",
    "isolation",
    "lessons",
    "locale",
    "references",
    "studying",
)
_SUFFIXES = (".py", ".safetensors", ".mo", ".txt", ".tsv", ".md", ".html", ".toml", ".sh", ".jinja", ".json", ".zip")


def package_files(folders: Collection[str]) -> dict[str, bytes]:
    """Return the package's top modules and the given folders, by their paths from the project's root."""
    paths = [*PACKAGE.glob("*.py"), *(path for name in folders for path in (PACKAGE / name).rglob("*"))]
    kept = sorted(path for path in paths if path.suffix in _SUFFIXES and ".ipynb_checkpoints" not in path.parts)
    return {f"grader/{path.relative_to(PACKAGE).as_posix()}": path.read_bytes() for path in kept}


def project_file(name: str) -> bytes:
    return (PROJECT / name).read_bytes()


def pyproject() -> dict[str, Any]:
    return tomllib.loads(project_file("pyproject.toml").decode())


def requirements(user: Literal["students", "lab", "autograder"]) -> list[str]:
    """Return what `pyproject.toml` declares that this user needs, with the versions that the project asks for."""
    settings = pyproject()
    ranges = {re.split("[<>=]", line)[0]: line for line in settings["project"]["dependencies"]}
    return [ranges[name] for name in settings["tool"]["grader"]["needs"][user]]


def write_zip(path: Path, files: Mapping[str, bytes], runnable: Collection[str] = ()) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, data in files.items():
            # A fixed date, so that the same content gives the same bytes.
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = 3, (0o100755 if name in runnable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
