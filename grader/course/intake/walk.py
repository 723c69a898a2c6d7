"""Listing every file in a folder or an archive, with archives opened, within limits."""

import errno
import math
import os
import re
import shutil
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from grader.checking.extract.notebook_file import MAX_NOTEBOOK_BYTES, read_cells
from grader.errors import GraderError
from grader.user_text import decode

MAX_ARCHIVE_DEPTH = 4
MAX_FOLDER_DEPTH = 20
# For the whole of what is given, and for one archive inside it.
MAX_UNPACKED_BYTES, MAX_INNER_BYTES = 20 * 2**30, 2**30
MAX_FILES, MAX_INNER_FILES = 200_000, 50_000
_MAX_LISTING_BYTES = 32 * 2**20
_LITTER = re.compile(r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.git|\.?venv|__pycache__")
# macOS writes UTF-8, and Windows its local code page.
_NAME_ENCODINGS = ("utf_8", "cp932", "cp850")
_DOCUMENTS = (".docx", ".xlsx", ".pptx", ".odt", ".pt", ".pth", ".npz")


@dataclass(frozen=True)
class File:
    # The way to it, through folders and archives alike.
    parts: tuple[str, ...]
    # Where its bytes are. An archive's entry gets a number for a name, so it cannot land anywhere else.
    path: Path
    refused: str = ""

    @property
    def name(self) -> str:
        return "/".join(self.parts)


def walk(root: Path, unpacked: Path, skip: Path, encoding: str | None = None) -> list[File]:
    """List the files of a folder, an archive or one notebook. Archives are unpacked into `unpacked`.

    `encoding` is that of names which do not declare theirs. Without it, it is guessed.
    """
    walker = _Walker(unpacked, skip, encoding)
    if not root.exists():
        raise GraderError(f"{root} does not exist.")
    if root.is_dir():
        files = list(islice(walker.folder(root, ()), MAX_FILES + 1))
        if len(files) > MAX_FILES:
            raise GraderError(f"{root} holds over {MAX_FILES:,} files. Give the folder of the hand-ins alone.")
    elif _is_archive(root, root.name):
        try:
            files = list(walker.archive(root, (), 1))
        except _Refused as refusal:
            raise GraderError(f"{root} cannot be opened: {refusal}.") from refusal
    else:
        read_cells(root)
        files = [File((_name_on_disk(root, encoding),), root)]
    if not files:
        raise GraderError(f"{root} holds no files to grade.")
    return files


class _Refused(Exception):
    """Why an archive is not opened."""


class _Walker:
    def __init__(self, unpacked: Path, skip: Path, encoding: str | None) -> None:
        self._unpacked, self._skip, self._encoding = unpacked, skip, encoding
        self._count = 0
        # Bytes and files unpacked so far: in all, under (), and from each student's own archive.
        self._spent: dict[tuple[str, ...], tuple[int, int]] = {}

    def folder(self, path: Path, parts: tuple[str, ...]) -> Iterator[File]:
        try:
            entries = sorted(path.iterdir())
        except OSError as error:
            if not parts:
                raise
            yield File(parts, path, f"the folder cannot be read ({error.strerror})")
            return
        for entry in entries:
            inner = (*parts, _name_on_disk(entry, self._encoding))
            if _LITTER.fullmatch(entry.name) or entry.resolve() == self._skip:
                continue
            # The instructor may link a student's folder in. A link inside one could point at the solutions.
            if (entry.is_symlink() and parts) or not (entry.is_dir() or entry.is_file()):
                yield File(inner, entry, "it is a link or a special file")
            elif not entry.is_dir():
                yield from self._file(entry, inner, 0, inner)
            elif len(inner) < MAX_FOLDER_DEPTH:
                yield from self.folder(entry, inner)
            else:
                yield File(inner, entry, f"folders are nested over {MAX_FOLDER_DEPTH} deep")

    def _file(self, path: Path, parts: tuple[str, ...], depth: int, owner: tuple[str, ...]) -> Iterator[File]:
        if not _is_archive(path, parts[-1]):
            yield File(parts, path)
            return
        try:
            yield from self.archive(path, parts, depth + 1, owner)
        except _Refused as refusal:
            yield File(parts, path, str(refusal))

    def archive(self, path: Path, parts: tuple[str, ...], depth: int, owner: tuple[str, ...] = ()) -> Iterator[File]:
        """`owner` is the outermost archive that lies inside what was given: all within it share its limits."""
        if depth > MAX_ARCHIVE_DEPTH:
            raise _Refused(f"archives are nested over {MAX_ARCHIVE_DEPTH} deep")
        try:
            if _size_of_listing(path) > _MAX_LISTING_BYTES:
                raise _Refused(f"its list of files alone is over {_MAX_LISTING_BYTES // 2**20} MB")
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise _Refused("the zip archive is cut short or damaged") from error
        with archive:
            if len(listed := archive.infolist()) > 2 * MAX_FILES:
                raise _Refused(f"it holds over {MAX_FILES:,} files")
            named = zip(listed, map(_entry_parts, _entry_names(listed, self._encoding)), strict=True)
            members = [(m, names) for m, names in named if names and not any(map(_LITTER.fullmatch, names))]
            self._spend(owner, sum(member.file_size for member, _ in members), len(members))
            for member, names in members:
                self._count += 1
                inner, target = (*parts, *names), self._unpacked / str(self._count)
                if refused := _extract(archive, member, target):
                    yield File(inner, target, refused)
                else:
                    yield from self._file(target, inner, depth, owner or inner)

    def _spend(self, owner: tuple[str, ...], size: int, count: int) -> None:
        """Refuse on the sizes that an archive declares, before reading it. Python reads no more than those."""
        budgets = {owner: (MAX_INNER_BYTES, MAX_INNER_FILES), (): (MAX_UNPACKED_BYTES, MAX_FILES)}
        totals = {}
        for key, (most_bytes, most_files) in budgets.items():
            spent_bytes, spent_files = self._spent.get(key, (0, 0))
            totals[key] = spent_bytes + size, spent_files + count
            if totals[key][0] > most_bytes or totals[key][1] > most_files:
                raise _Refused(f"it unpacks to over {most_bytes / 2**30:g} GB or {most_files:,} files")
        self._spent |= totals


def _is_archive(path: Path, name: str) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06") and not name.lower().endswith(_DOCUMENTS)
    except OSError:
        return False


def _size_of_listing(path: Path) -> int:
    """Read it from the archive's last record. Python loads the whole listing, at ten times that size."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16 - 100))
        tail = file.read()
    if (large := tail.rfind(b"PK\x06\x06")) >= 0 and tail[large + 56 : large + 60] == b"PK\x06\x07":
        return int.from_bytes(tail[large + 40 : large + 48], "little")
    _, found, record = tail.rpartition(b"PK\x05\x06")
    size = int.from_bytes(record[8:12], "little") if found else 0
    # A size beyond the file's own is damage, which zipfile reports.
    return size if size <= path.stat().st_size else 0


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> str:
    """Write an entry to `target`, or return why not."""
    if member.flag_bits & 1:
        return "it is protected by a password"
    if member.file_size > MAX_NOTEBOOK_BYTES and not member.filename.lower().endswith(".zip"):
        return f"it is larger than {MAX_NOTEBOOK_BYTES // 2**20} MB"
    # Python puts no bound on the memory that the other methods take to unpack.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "it is compressed by an unusual method: unpack this archive by hand"
    try:
        with archive.open(member) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        return "its part of the zip archive is damaged"
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return "its part of the zip archive is damaged"
    return ""


def _entry_names(members: Sequence[zipfile.ZipInfo], encoding: str | None) -> list[str]:
    """Return the names of an archive's entries. Those that declare no encoding were all written in one."""
    raw = {m.orig_filename: m.orig_filename.encode("cp437") for m in members if not m.flag_bits & 0x800}
    decoded = dict(zip(raw, _decode_names(list(raw.values()), encoding), strict=True))
    return [m.orig_filename if m.flag_bits & 0x800 else decoded[m.orig_filename] for m in members]


def _decode_names(names: Sequence[bytes], encoding: str | None) -> list[str]:
    # Each telling word once, or a lesson's file name in every folder would drown the students' names.
    telling = b"/".join({part: None for name in names for part in name.split(b"/") if not part.isascii()})
    guessed = decode(telling, _NAME_ENCODINGS, threshold=math.inf)
    return [name.decode(encoding or (guessed.encoding if guessed else "cp850"), errors="replace") for name in names]


def _entry_parts(name: str) -> tuple[str, ...]:
    """Return an entry's path as names; none for a folder."""
    if name.endswith(("/", "\\")):
        return ()
    return tuple(_composed(part) for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _name_on_disk(path: Path, encoding: str | None) -> str:
    # Python passes on the bytes that it could not decode.
    undecoded = re.search("[\udc80-\udcff]", path.name)
    return _composed(_decode_names([os.fsencode(path.name)], encoding)[0] if undecoded else path.name)


def _composed(name: str) -> str:
    # macOS stores an accent apart from its letter.
    return unicodedata.normalize("NFC", name)
