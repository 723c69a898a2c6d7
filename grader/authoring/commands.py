"""The subcommands for an instructor's own lessons. Each imports what it needs, so that `--help` is quick."""

from typing import Annotated

import typer

from grader.catalogue import Lesson
from grader.course.options import Folder, Lessons


def add_to(app: typer.Typer) -> None:
    for command in (new, copy, build):
        app.command(rich_help_panel="Writing your own lessons")(command)


def new(
    name: Annotated[str, typer.Argument(help="A number from 50 to 99 and a name, such as 50_regression.")],
    course: Folder,
) -> None:
    """Start a lesson of your own, from a small one that works."""
    from grader.authoring.own.starting import new_lesson
    from grader.course.store.folder import Course

    print(_next_steps(new_lesson(Course.existing(course), name)))


def copy(lesson: Annotated[str, typer.Argument(help="A built-in lesson, such as 7.")], course: Folder) -> None:
    """Copy a built-in lesson into the course, to adapt it. Once built, your version takes its place."""
    from grader.authoring.own.starting import copy_lesson
    from grader.course.store.folder import Course

    print(_next_steps(copy_lesson(Course.existing(course), lesson)))


def build(
    course: Folder,
    lessons: Lessons = "",
    force: Annotated[bool, typer.Option("--force", help="Build a lesson even if nothing has changed.")] = False,
) -> None:
    """Make the notebook and the references of your own lessons. Proves that the solution passes and the stub fails."""
    from grader.authoring.own.building import build_lessons
    from grader.course.store.folder import Course

    for line in build_lessons(Course.existing(course), lessons, force):
        print(line, flush=True)


def _next_steps(lesson: Lesson) -> str:
    return (
        f"Wrote {lesson.folder}\n"
        f"  {lesson.source.name:<15}The text, the solutions and the written questions\n"
        f"  {lesson.checks.name:<15}The inputs that each answer is tried on, and its points\n"
        f"  {lesson.variants.name:<15}Wrong answers, and what to tell a student who gives one\n"
        "Edit these, then run `grader build`."
    )
