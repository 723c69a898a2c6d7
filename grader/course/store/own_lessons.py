"""An instructor's own lessons: edited in the course's `lessons/`, and used only as `grader build` left them."""

import json
from pathlib import Path

from grader.catalogue import Catalogue, Lesson
from grader.catalogue.checks_file import checks_files, digest_of
from grader.catalogue.loader import IN_COURSE, load

DRAFTS = "lessons"
_BUILT_FROM = "built-from.json"


def drafts(root: Path) -> list[Lesson]:
    folders = sorted(path for path in (root / DRAFTS).glob("*") if path.is_dir() and path.name[0] not in "._")
    return list(map(Lesson.in_folder, folders))


def written_files(lesson: Lesson) -> list[Path]:
    """Return those of a lesson's files that a person writes."""
    checks = checks_files(lesson.checks) if lesson.checks.is_file() else []
    return [path for path in (lesson.source, lesson.variants, *checks) if path.is_file()]


def note_origin(catalogue: Catalogue, built: Lesson, source: str) -> None:
    """Keep what a lesson was built from: the digest of its files, and of the other lessons' solutions that it calls."""
    assert built.folder
    called = {part for name in built.outline.exercises for part in catalogue.beneath(name)}
    parts = {part: catalogue.listing(part).code for part in sorted(called - set(built.outline.exercises))}
    (built.folder / _BUILT_FROM).write_text(json.dumps({"source": source, "parts": parts}), encoding="utf-8")


def _origin(folder: Path) -> tuple[str, dict[str, str]]:
    try:
        stored = json.loads((folder / _BUILT_FROM).read_bytes())
        return stored["source"], dict(stored["parts"])
    except (OSError, ValueError, KeyError, TypeError):
        return "", {}


def edited_since_built(root: Path) -> list[str]:
    """Return the built lessons whose files have changed since."""
    built = [(draft, root / IN_COURSE / draft.name) for draft in drafts(root)]
    return [d.name for d, folder in built if folder.is_dir() and _origin(folder)[0] != digest_of(written_files(d))]


def catalogue_of(root: Path) -> Catalogue:
    """Return the lessons that a course can use, and why it cannot use the others."""
    found = load(root)
    left_out = {draft.name: "it is not built yet: run `grader build`" for draft in drafts(root)}
    left_out = {name: why for name, why in left_out.items() if name not in found.lessons} | found.left_out
    for name, lesson in found.lessons.items():
        for part, code in _origin(lesson.folder)[1].items() if lesson.folder else ():
            # An upgrade keeps what a built-in solution computes. An instructor's edit need not.
            home = found.homes.get(part)
            if home and (home.name in left_out or (home.folder and found.listing(part).code != code)):
                left_out[name] = f"it builds on {part}, which has changed: run `grader build`"
    return Catalogue((lesson for name, lesson in found.lessons.items() if name not in left_out), left_out)
