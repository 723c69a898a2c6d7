"""Laying a newer handout over an older one, without losing anything that a student has changed."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from grader.catalogue.lesson import SOURCE
from grader.catalogue.loader import IN_HANDOUT
from grader.catalogue.worked import RELEASED
from grader.errors import GraderError
from grader.language import _

# Lists each file as it was handed out, which is how a changed one is known.
MANIFEST = ".handout.json"
OWN_LESSONS = f"grader/{IN_HANDOUT}/"
_MAX_BYTES = 500 * 2**20


@dataclass
class Update:
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    # Changed notebooks, which stay as they are, and the new names of other changed files.
    kept: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)


def manifest_of(files: Mapping[str, bytes]) -> bytes:
    return _manifest({name: _digest(data) for name, data in files.items()})


def install(files: Mapping[str, bytes], folder: Path) -> Update:
    """Write a handout's files into a folder that is new, or holds an earlier handout."""
    if (folder / MANIFEST).is_file():
        known = _listed((folder / MANIFEST).read_bytes(), folder)
    elif folder.exists() and (folder.is_file() or {path.name for path in folder.iterdir()} - {".git"}):
        raise GraderError(_("{folder} is not a handout, and not empty.").format(folder=folder))
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MANIFEST).write_bytes(_manifest(known := {}))
    update = Update()
    for name, data in files.items():
        path, new = folder / name, _digest(data)
        present = _digest(path.read_bytes()) if path.exists() else None
        if present not in (None, new, known.get(name)):
            if name.endswith(".ipynb"):
                update.kept.append(name)
                continue
            aside = next(other for n in count(1) if not (folder / (other := f"{name}.yours-{n}")).exists())
            update.set_aside.append(aside)
            path.rename(folder / aside)
        if present != new:
            (update.replaced if present else update.added).append(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        known[name] = new
    handed_out = {PurePosixPath(name).stem for name in files if name.endswith(".ipynb")}
    for name in set(known) - set(files):
        # Code that the package no longer has could still be imported.
        path = folder / name
        if not _adds_up(name, handed_out) and path.is_file() and _digest(path.read_bytes()) == known.pop(name):
            path.unlink()
    (folder / MANIFEST).write_bytes(_manifest(known))
    return update


def _adds_up(name: str, handed_out: set[str]) -> bool:
    """Lessons and answers add up over a term. The checks of an instructor's lesson stay until it comes again."""
    if name.startswith(OWN_LESSONS):
        lesson, _slash, inside = name.removeprefix(OWN_LESSONS).partition("/")
        return lesson not in handed_out or inside == SOURCE
    return name.startswith(("notebooks/", "grader/_solutions/", f"grader/{RELEASED}/"))


def read_handout(source: Path) -> dict[str, bytes]:
    """Return the files of a handout's zip, or of the folder that a browser unpacked it to."""
    try:
        if source.is_dir():
            return {name: (source / name).read_bytes() for name in _listed((source / MANIFEST).read_bytes(), source)}
        with zipfile.ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise KeyError
            manifest = min((name for name in archive.namelist() if PurePosixPath(name).name == MANIFEST), key=len)
            top = manifest.removesuffix(MANIFEST)
            return {name: archive.read(top + name) for name in _listed(archive.read(manifest), source)}
    except (FileNotFoundError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise _not_a_handout(source) from error


def _listed(manifest: bytes, source: Path) -> dict[str, str]:
    try:
        files = dict(json.loads(manifest)["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise _not_a_handout(source) from error
    if any({"", "..", "work"} & set(name.split("/")) or set(name) & set("\\:") for name in files):
        raise _not_a_handout(source)
    return files


def _not_a_handout(source: Path) -> GraderError:
    return GraderError(_("{source} is missing, damaged or not a handout. Download it again.").format(source=source))


def _manifest(digests: Mapping[str, str]) -> bytes:
    return json.dumps({"format": 1, "files": digests}, indent=0, sort_keys=True).encode()


def _digest(data: bytes) -> str:
    # Git on Windows changes line ends, and that is no change of the student's.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]
