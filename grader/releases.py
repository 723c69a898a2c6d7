"""An instructor's release of solutions: a small zip that a student adds to their copy of the course."""

import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from grader.errors import GraderError
from grader.language import _

# Not a handout's manifest: the first version's `grader update` would remove every file that such a list lacks.
CONTENTS = "solutions.json"
_FORMAT, _MAX_BYTES = 1, 20 * 2**20
_FILE_NAME = re.compile(r"[0-9]{2}_\w{1,60}\.(py|json)", re.ASCII)


def packed(files: Mapping[str, bytes]) -> bytes:
    texts = {name: data.decode() for name, data in files.items()}
    return json.dumps({"format": _FORMAT, "files": texts}, ensure_ascii=False, indent=1).encode()


def read_release(source: Path) -> dict[str, bytes] | None:
    """Return the files of a release's zip, or of what a browser unpacked from it. None if it is something else."""
    try:
        if (data := _contents(source)) is None:
            return None
        stored = json.loads(data)
        if stored["format"] > _FORMAT:
            raise GraderError(_("{source} needs a newer handout. Add that first.").format(source=source))
        if not stored["files"] or not all(map(_FILE_NAME.fullmatch, stored["files"])):
            raise ValueError
        return {name: text.encode() for name, text in stored["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise GraderError(_("{source} is damaged. Download it again.").format(source=source)) from error


def _contents(source: Path) -> bytes | None:
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            found = [entry for entry in archive.infolist() if PurePosixPath(entry.filename).name == CONTENTS]
            return archive.open(found[0]).read(_MAX_BYTES) if found else None
    path = source / CONTENTS if source.is_dir() else source
    if path.name != CONTENTS or not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(_MAX_BYTES)


def add_release(files: Mapping[str, bytes], folder: Path) -> list[str]:
    """Write the files into a folder of releases, and return their lessons."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return sorted({PurePosixPath(name).stem for name in files})
