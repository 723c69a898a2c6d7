"""The command that returns feedback to the students."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from grader.catalogue.contents import select_lessons
from grader.course.options import Folder, Lessons
from grader.errors import GraderError


class Way(StrEnum):
    folders = "folders"
    canvas = "canvas"
    moodle = "moodle"
    brightspace = "brightspace"
    exchange = "exchange"


def feedback(
    course: Folder,
    out: Annotated[Path | None, typer.Argument(help="The zip to write. The exchange needs none.")] = None,
    form: Annotated[
        Way, typer.Option("--format", help="A folder per student, an LMS's upload, or nbgrader's exchange.")
    ] = Way.folders,
    lessons: Lessons = "",
    partial: Annotated[
        bool, typer.Option("--partial", metavar="", help="Return feedback with unmarked answers in it too.")
    ] = False,
    anyway: Annotated[bool, typer.Option("--anyway", metavar="", help="Return feedback that is in doubt too.")] = False,
) -> None:
    """Write everybody's feedback as one zip for an LMS. What is in doubt or unmarked is held back, and named."""
    from grader.course.reports.terminal import say
    from grader.course.store.folder import Course

    store = Course.existing(course)
    chosen = select_lessons(lessons, store.assignments)
    if form == Way.exchange:
        if out:
            raise GraderError(f"The exchange takes no zip: leave out {out}.")
        from grader.course.nbgrader.exchange import release_feedback

        say(release_feedback(store, chosen, partial, anyway))
    elif out:
        from grader.course.returning.upload import write_upload

        say(write_upload(store, out, form, chosen, partial, anyway))
    else:
        raise GraderError("Name the zip to write, as in `grader feedback feedback.zip`.")
