"""Whose file is it? From the names that Canvas, Moodle and Blackboard give, or else from its folder."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from grader.course.intake.walk import File
from grader.course.notes import doubt

_MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_(file|onlinetext)(_.*)?")
_BLACKBOARD = re.compile(r"(?P<name>.+_.+?)_attempt_(?P<when>\d{4}(-\d\d){5})(?P<rest>_.+|\.txt)")
_CANVAS = re.compile(r"(?P<name>[^_]*?)_(?P<late>LATE_|late_)?(?P<id>\d+)_(?P<when>\d+)_.+")
_CANVAS_ANONYMOUS = re.compile(r"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[^_]+)_((?P<when>\d{3,})_)?.+")
_COPY_MARK = re.compile(r"(\s*\((\d+)\)|-Copy(\d+)|-(\d))$")
_EXTENSIONS = re.compile(r"(\.(ipynb|txt|json|zip|pdf|html?|py|docx))+$", re.IGNORECASE)


@dataclass(frozen=True)
class Owner:
    student: str
    # When the system received it, as a number that grows with time; 0 if unknown.
    received: int = 0
    note: str = ""
    is_receipt: bool = False
    # The time in its name, in ISO form, and Canvas's verdict on it.
    time: str = ""
    late: bool | None = None


def owners(files: Sequence[File], root: Path, lessons: Collection[str]) -> list[Owner]:
    skipped = _wrapper_depth(files, root)
    paths = [file.parts[skipped:] for file in files]
    canvas_ids, moodle_ids = defaultdict(set), defaultdict(set)
    usernames: dict[str, str] = {}
    for file, parts in zip(files, paths, strict=True):
        for depth, part in enumerate(parts):
            if match := _MOODLE.fullmatch(part):
                moodle_ids[parts[:depth], match["name"]].add(match["id"])
            elif match := _BLACKBOARD.fullmatch(part):
                in_receipt = _username_in_receipt(file) if match["rest"] == ".txt" else ""
                usernames[match["name"]] = usernames.get(match["name"]) or in_receipt
            elif match := _canvas(part):
                canvas_ids[parts[:depth]].add((match["name"], match["id"]))

    def owner(parts: tuple[str, ...]) -> Owner:
        for depth, part in enumerate(parts):
            if match := _MOODLE.fullmatch(part):
                # The number changes with each assignment, so it is used only to tell namesakes apart.
                if len(moodle_ids[parts[:depth], match["name"]]) > 1:
                    return Owner(f"{match['name']} ({match['id']})", note=doubt("another student has the same name"))
                return Owner(match["name"])
            if match := _BLACKBOARD.fullmatch(part):
                name, when = _blackboard_user(match["name"], usernames), int(match["when"].replace("-", ""))
                return Owner(name, when, is_receipt=match["rest"] == ".txt", time=_iso(match["when"]))
            # A student's own "hw_04_2026_final.ipynb" looks like Canvas's names, but is not among classmates'.
            among_classmates = len({name for name, _ in canvas_ids[parts[:depth]]}) > 1
            if (match := _canvas(part)) and (depth == 0 or among_classmates):
                name = f"{match['name']}_{match['id']}".lstrip("_")
                return Owner(name, int(match["when"] or 0), late=bool(match["late"]))
        if len(parts) > 1 and parts[0] != ".ipynb_checkpoints":
            return Owner(re.sub(r"\.zip$", "", parts[0], flags=re.IGNORECASE))
        holder = root.resolve().parent if root.is_file() and files[0].path == root else root.resolve()
        return Owner(_name_in_file_name(parts[-1], lessons) or holder.name.removesuffix(".zip"))

    return [replace(found, student=_as_folder_name(found.student)) for found in map(owner, paths)]


def _iso(blackboard_time: str) -> str:
    with suppress(ValueError):
        return datetime.strptime(blackboard_time, "%Y-%m-%d-%H-%M-%S").isoformat()
    return ""


def _canvas(part: str) -> re.Match[str] | None:
    return _CANVAS_ANONYMOUS.fullmatch(part) or _CANVAS.fullmatch(part)


def _wrapper_depth(files: Sequence[File], root: Path) -> int:
    """Return 1 if an archive holds just the folder that was zipped, and not one student's folder."""
    if root.is_dir() or len({file.parts[0] for file in files}) > 1 or any(len(file.parts) < 2 for file in files):
        return 0
    top = files[0].parts[0]
    if _MOODLE.fullmatch(top) or _BLACKBOARD.fullmatch(top) or _canvas(top):
        return 0
    folders = {file.parts[1] for file in files if len(file.parts) > 2} - {".ipynb_checkpoints"}
    return int(top == root.stem or len(folders) > 1 or all(_canvas(file.parts[1]) for file in files))


def _username_in_receipt(file: File) -> str:
    if file.refused:
        return ""
    with file.path.open("rb") as receipt:
        match = re.search(r"\(([^()]+)\)\s*$", receipt.readline(1000).decode(errors="replace"))
    return match[1] if match else ""


def _blackboard_user(name: str, usernames: dict[str, str]) -> str:
    """Split "<assignment>_<username>", either of which may hold underscores."""
    if usernames[name] and name.endswith(f"_{usernames[name]}"):
        return usernames[name]
    shared = os.path.commonprefix(list(usernames))
    return name[shared.rfind("_") + 1 :]


def copy_number(file_name: str) -> int:
    """Return the 2 of "name (2).ipynb", "name-2.ipynb" or "name-Copy2.ipynb"; else 0."""
    match = _COPY_MARK.search(_EXTENSIONS.sub("", file_name))
    return int(next(filter(None, match.groups()[1:]))) if match else 0


def _name_in_file_name(file_name: str, lessons: Collection[str]) -> str:
    """Return "alice" for "alice_07_layer_norm (1).ipynb"."""
    stem = _EXTENSIONS.sub("", file_name).removesuffix("-checkpoint")
    stem = re.sub(r"(\s*\(\d+\)|-Copy\d+)$", "", stem)
    for lesson in lessons:
        stem = re.sub(rf"{re.escape(lesson)}(-\d$)?", "", stem, flags=re.IGNORECASE)
    return stem.strip(" _-")


def _as_folder_name(student: str) -> str:
    """Return a name that every system accepts for a folder, and that nbgrader's patterns take literally."""
    safe = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*\[\]]|^[. ]|[. ]$', "_", student)
    safe = safe.encode()[:120].decode(errors="ignore")
    if student.endswith(".") and os.name != "nt" and safe[:-1] == student[:-1] and safe[:-1]:
        return student
    return safe if safe and safe == student else f"{safe}~{hashlib.sha256(student.encode()).hexdigest()[:6]}"
