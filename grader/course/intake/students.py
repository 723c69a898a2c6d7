"""Whose file is it? From the names that an LMS gives, or else from its folder or its own name."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grader.course.intake.loose_names import name_in_file_name, names_the_task
from grader.course.intake.walk import File
from grader.course.lms.names import BLACKBOARD_NAME, BRIGHTSPACE, CANVAS, MOODLE, LmsName, is_anonymous, read_names

_BACKUPS = ".ipynb_checkpoints"
_Parts = tuple[str, ...]


@dataclass(frozen=True)
class Owner:
    student: str
    by_lms: LmsName | None = None
    # Whether the file lies among other students' files, so that only its own name can tell.
    loose: bool = False
    nameless: bool = False


def owners(files: Sequence[File], root: Path, lessons: Collection[str]) -> list[Owner]:
    skipped = _wrapper_depth(files, root, lessons)
    paths = [file.parts[skipped:] for file in files]
    named = _lms_names(files, paths, lessons)
    found = [_owner(parts, named, lessons) for parts in paths]
    holder = (root.resolve().parent if root.is_file() and files[0].path == root else root.resolve()).name
    holder = files[0].parts[0] if skipped else holder
    # Such as one student's own folder, given by itself.
    alone = not names_the_task(holder, lessons) and all(
        owner.nameless or not is_notebook_name(file.parts[-1]) for file, owner in zip(files, found, strict=True)
    )
    ids = defaultdict(set)
    for owner in found:
        if owner.by_lms:
            ids[owner.student].add(owner.by_lms.id)

    def told_apart(file: File, owner: Owner) -> Owner:
        if owner.nameless:
            return Owner(holder.removesuffix(".zip")) if alone else replace(owner, student=_stand_in_name(file))
        # Moodle's number changes with each assignment, so it is used only where the name is not enough.
        lms = owner.by_lms
        if lms and lms.lms in (MOODLE, BRIGHTSPACE) and (len(ids[owner.student]) > 1 or is_anonymous(lms.name)):
            return replace(owner, student=f"{lms.name} ({lms.id})")
        return owner

    return [replace(owner, student=as_folder_name(owner.student)) for owner in map(told_apart, files, found)]


def is_notebook_name(name: str) -> bool:
    return ".ipynb" in name.lower()


def _owner(parts: _Parts, named: dict[_Parts, dict[str, LmsName]], lessons: Collection[str]) -> Owner:
    for depth, part in enumerate(parts):
        if found := named[parts[:depth]].get(part):
            return Owner(f"{found.name}_{found.id}".lstrip("_") if found.lms == CANVAS else found.name, found)
    for folder in parts[:-1]:
        if folder != _BACKUPS and not names_the_task(folder, lessons):
            return Owner(re.sub(r"\.zip$", "", folder, flags=re.IGNORECASE))
    name = name_in_file_name(parts[-1], lessons)
    return Owner(name, loose=True, nameless=not name)


def _lms_names(
    files: Sequence[File], paths: Sequence[_Parts], lessons: Collection[str]
) -> dict[_Parts, dict[str, LmsName]]:
    """Return, for each folder, what an LMS's names in it say."""
    beside: dict[_Parts, dict[str, None]] = defaultdict(dict)
    usernames = {}
    for file, parts in zip(files, paths, strict=True):
        for depth, part in enumerate(parts):
            beside[parts[:depth]][part] = None
        if (match := BLACKBOARD_NAME.fullmatch(parts[-1])) and match["rest"] == ".txt":
            usernames[match["name"]] = _username_in_receipt(file)
    named = {}
    for folder, names in beside.items():
        found = read_names(list(names), lessons, usernames)
        # In a student's own folder, a name like Canvas's is chance, unless it stands among classmates'.
        is_shared = all(names_the_task(part, lessons) for part in folder)
        if not is_shared and len({each.name if each.name != "anon" else each.id for each in found.values()}) < 2:
            found = {name: each for name, each in found.items() if each.lms != CANVAS}
        named[folder] = found
    return named


def _wrapper_depth(files: Sequence[File], root: Path, lessons: Collection[str]) -> int:
    """Return 1 if all lies in one folder that is the class's, and not one student's."""
    if len({file.parts[0] for file in files}) > 1 or any(len(file.parts) < 2 for file in files):
        return 0
    top, inside = files[0].parts[0], list({file.parts[1]: None for file in files})
    if read_names([top], lessons):
        return 0
    loose = [file.parts[1] for file in files if len(file.parts) == 2 and is_notebook_name(file.parts[1])]
    people = {name: name_in_file_name(name, lessons).casefold() for name in loose}
    signed = {person for name, person in people.items() if any(lesson in name for lesson in lessons)}
    if top.casefold() not in people.values() and (len(signed - {""}) > 1 or len({*people.values()} - {""}) > 2):
        return 1
    folders = {file.parts[1] for file in files if len(file.parts) > 2} - {_BACKUPS}
    by_lms = len(read_names(inside, lessons)) == len(inside)
    return int(not root.is_dir() and (top == root.stem or len(folders) > 1 or by_lms))


def _username_in_receipt(file: File) -> str:
    if file.refused:
        return ""
    with file.path.open("rb") as receipt:
        match = re.search(r"\(([^()]+)\)\s*$", receipt.readline(1000).decode(errors="replace"))
    return match[1] if match else ""


def _stand_in_name(file: File) -> str:
    """Another download may have another student's file under the same name, so the content counts too."""
    code = hashlib.sha256(file.name.encode(errors="replace"))
    if not file.refused:
        with suppress(OSError), file.path.open("rb") as content:
            code.update(content.read(2**24))
    return f"unnamed-{code.hexdigest()[:6]}"


def as_folder_name(student: str) -> str:
    """Return a name that every system accepts for a folder, and that nbgrader's patterns take literally."""
    safe = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*\[\]]|^[. ]|[. ]$', "_", student)
    safe = safe.encode()[:120].decode(errors="ignore")
    if student.endswith(".") and os.name != "nt" and safe[:-1] == student[:-1] and safe[:-1]:
        return student
    return safe if safe and safe == student else f"{safe}~{hashlib.sha256(student.encode()).hexdigest()[:6]}"
