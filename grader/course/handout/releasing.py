"""Giving students the answers of lessons that are over: as stand-ins to build on, or as worked solutions."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from grader import releases
from grader.catalogue import Catalogue
from grader.catalogue.contents import select_lessons
from grader.catalogue.worked import RELEASED, worked_solutions
from grader.checking.extract.stand_ins import stand_in
from grader.course.handout.packaging import write_zip
from grader.course.store.policy import Policy
from grader.errors import GraderError
from grader.language import LANGUAGES
from grader.updates import MANIFEST


def lessons_that_are_over(catalogue: Catalogue, text: str, policy: Policy) -> list[str]:
    """Read a list of lessons, in which "due" means all that are over. One that is still open is refused."""
    now, items = datetime.now(UTC), re.split(r"[,\s]+", text)
    ends = {lesson: end for lesson in catalogue.lessons if (end := policy.last_due(lesson))}
    if "due" in items and not ends:
        raise GraderError('"due" needs --course, with due dates in its policy.toml.')
    named = " ".join(item for item in items if item != "due")
    lessons = set(select_lessons(named, catalogue.lessons, catalogue.left_out))
    if early := sorted(lesson for lesson in lessons if ends.get(lesson, now) > now):
        raise GraderError(f"That would give out answers, and {early[0]} is open until {ends[early[0]]:%Y-%m-%d %H:%M}.")
    return sorted(lessons | {lesson for lesson, end in ends.items() if "due" in items and end < now})


def lessons_beneath(catalogue: Catalogue, lessons: Sequence[str]) -> list[str]:
    """Return the other lessons whose answers those of `lessons` call."""
    exercises = (name for lesson in lessons for name in catalogue.lessons[lesson].outline.exercises)
    return sorted({catalogue.homes[part].name for name in exercises for part in catalogue.beneath(name)} - set(lessons))


def released_stand_ins(catalogue: Catalogue, text: str, policy: Policy) -> list[str]:
    lessons = lessons_that_are_over(catalogue, text, policy)
    if lacking := lessons_beneath(catalogue, lessons):
        raise GraderError(f"These stand-ins build on {', '.join(lacking)}: add those to --stand-ins.")
    return lessons


def answers_code(catalogue: Catalogue, lesson: str) -> bytes:
    """Return the answers' code alone. The lesson's source also holds model answers and rubrics."""
    programs = filter(None, (stand_in(catalogue, name) for name in catalogue.lessons[lesson].outline.exercises))
    statements = dict.fromkeys(step.text for program in programs for step in program.steps)
    return "".join(f"# %%\n{text}\n\n" for text in statements).encode()


def solution_files(catalogue: Catalogue, lessons: Sequence[str]) -> dict[str, bytes]:
    files = {}
    for name in lessons:
        editions = {code: worked_solutions(catalogue.lessons[name], code) for code in LANGUAGES}
        files[f"{name}.json"] = json.dumps(editions, default=asdict, ensure_ascii=False, indent=1).encode()
        files[f"{name}.py"] = answers_code(catalogue, name)
    return files


def write_release(catalogue: Catalogue, lessons: Sequence[str], out: Path) -> None:
    """Write a zip for `grader update`, or add to a handout's folder."""
    files = solution_files(catalogue, lessons)
    if out.suffix.lower() == ".zip":
        write_zip(out, {releases.CONTENTS: releases.packed(files)})
    elif (out / MANIFEST).is_file():
        releases.add_release(files, out / "grader" / RELEASED)
    else:
        raise GraderError(f"{out} is not a handout's folder. For a file to send to students, end the name in .zip.")
