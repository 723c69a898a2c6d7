"""The instructor's subcommands. Each imports what it needs, so that `--help` is quick."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grader.errors import GraderError
from grader.options import PASSES_ON, Device

if TYPE_CHECKING:
    from grader.course.batch import Batch
    from grader.course.folder import Course

_COURSE = {"envvar": "GRADER_COURSE", "metavar": "DIR"}
Folder = Annotated[Path, typer.Option("--course", help="The course folder. Use the same one all term.", **_COURSE)]
AnyFolder = Annotated[Path | None, typer.Option("--course", help="The course whose policy applies.", **_COURSE)]
Lessons = Annotated[str, typer.Option(metavar="LIST", help="Such as 7, or 0-3,7. Default: all.", show_default=False)]
Jobs = Annotated[
    int | None, typer.Option(min=1, help="Notebooks graded at once. Default: one per core, or 1 on a GPU.")
]
Seconds = Annotated[
    float | None, typer.Option(min=1, help="Seconds that an answer may compute or sleep. Default: the policy's, or 10.")
]


class Format(StrEnum):
    table = "table"
    canvas = "canvas"
    moodle = "moodle"


def add_to(app: typer.Typer) -> None:
    for command in (init, roster, handout, grade, mark, report, regrade, export, gradescope):
        app.command(rich_help_panel="Teaching", context_settings=PASSES_ON if command is mark else None)(command)


def init(course: Folder) -> None:
    """Create a course folder, with a policy.toml for due dates, points and limits."""
    from grader.course.folder import Course

    print(f"The course is ready. Its rules are in {_synced(Course(course)).policy_file}")


def roster(
    file: Annotated[Path, typer.Argument(help="A CSV or Excel file with a heading row, such as an LMS's gradebook.")],
    course: Folder,
) -> None:
    """Give the course its list of students, and show who does not match the hand-ins so far."""
    from grader.course.folder import Course
    from grader.course.publish import refresh
    from grader.course.register import keep_roster
    from grader.course.summary import print_roster

    keep_roster(store := Course.existing(course), file)
    print_roster(refresh(store))


def handout(
    out: Annotated[Path, typer.Argument(help="A name that ends in .zip, or a folder, which may hold an earlier week.")],
    lessons: Lessons = "",
    stand_ins: Annotated[
        str,
        typer.Option(
            metavar="LIST",
            help="Release the answers' code of these lessons, for students to build on: such as 0-2, or due,6. "
            '"due" means those that are over for everybody, by the policy of --course.',
        ),
    ] = "",
    language: Annotated[str, typer.Option(envvar="GRADER_LANGUAGE", help="The edition: en or ja.")] = "en",
    url: Annotated[str, typer.Option(help="The repository that you will push it to, for Colab to install from.")] = "",
    course: AnyFolder = None,
) -> None:
    """Write what students get: lessons and checks, with no solution. It installs and runs on its own."""
    from grader.course.folder import Course
    from grader.course.handout import Handout, released_stand_ins
    from grader.course.policy import Policy

    # Syncing keeps this edition in the course, so that it is known when it comes back.
    policy = _synced(Course.existing(course)).policy if course else Policy()
    given = Handout(_selected(lessons), released_stand_ins(stand_ins, policy), language, policy, url)
    done = given.write(out)
    print(f"Wrote {out}: {', '.join(given.lessons)}.\nStand-ins: {', '.join(given.stand_ins) or 'none'}.")
    if changed := [*done.kept, *done.set_aside]:
        print(f"Changed there since the last handout, and kept: {', '.join(changed)}.")


def grade(
    submissions: Annotated[
        Path, typer.Argument(help="A folder with a folder per student, one notebook, or a zip from an LMS.")
    ],
    course: Folder,
    received: Annotated[
        str, typer.Option(help='When new files arrived, if their names do not say: "2027-04-18 09:00", or a date.')
    ] = "",
    device: Device = "cpu",
    jobs: Jobs = None,
    time_limit: Seconds = None,
) -> None:
    """Grade new and changed hand-ins; write scores, feedback and the report. Exits with 1 on a grader's fault."""
    from grader.course.folder import Course
    from grader.course.policy import parse_time
    from grader.course.summary import print_run

    try:
        time = parse_time(received).isoformat() if received else ""
    except ValueError:
        raise GraderError(f'--received is {received!r}, and must be like "2027-04-18 09:00".') from None
    print_run(run := _batch(Course(course), device, jobs, time_limit).grade(submissions, time))
    raise typer.Exit(run.failed)


def mark(context: typer.Context, course: Folder) -> None:
    """Mark written answers in Formgrader. Ctrl-C ends it and publishes the marks. Other options go to Jupyter."""
    from grader.course.folder import Course
    from grader.course.marking import serve_formgrader

    print("Opening Formgrader. When you are done, press Ctrl-C here to publish the marks.", flush=True)
    code = serve_formgrader(_synced(Course.existing(course)), context.args)
    report(course)
    raise typer.Exit(code)


def report(course: Folder) -> None:
    """Bring scores.csv, the feedback and report.html up to date with marks, due dates and the roster."""
    from grader.course.folder import Course
    from grader.course.publish import refresh
    from grader.course.summary import print_register

    print_register(refresh(Course.existing(course)))


def regrade(
    course: Folder, lessons: Lessons = "", device: Device = "cpu", jobs: Jobs = None, time_limit: Seconds = None
) -> None:
    """Grade stored hand-ins again after points, checks or the package changed. Shows whose score moved; keeps marks."""
    from grader.course.folder import Course
    from grader.course.summary import print_run

    print_run(run := _batch(Course.existing(course), device, jobs, time_limit).regrade(_selected(lessons)))
    raise typer.Exit(run.failed)


def export(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    course: Folder,
    form: Annotated[Format, typer.Option("--format", help="A plain table, or an LMS's import.")] = Format.table,
    lessons: Lessons = "",
    gradebook: Annotated[
        Path | None, typer.Option(help="Canvas's gradebook export, or Moodle's grading worksheet. Default: the roster.")
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(
            help="The Canvas assignment to fill, for one lesson. Default: one named after the lesson, or a new one."
        ),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", metavar="", help="Export totals with unmarked answers in them too.")
    ] = False,
) -> None:
    """Write grades for a spreadsheet, Canvas or Moodle. An absent student gets no grade, not a zero.

    For Canvas, start from Grades > Export. For Moodle, start from "Download grading worksheet", and name one lesson.
    """
    from grader.course.folder import Course
    from grader.course.lms.export import export as write_export
    from grader.course.publish import refresh
    from grader.course.summary import say

    chosen = _selected(lessons) if lessons else []
    say(
        [*write_export(refresh(Course.existing(course)), out, form, chosen, gradebook, column, partial), f"Wrote {out}"]
    )


def gradescope(
    out: Annotated[Path, typer.Argument(help="The zip to write. It holds the solutions: keep it from students.")],
    lesson: Annotated[str, typer.Option(help="The assignment's lesson, such as 7.")],
    course: AnyFolder = None,
) -> None:
    """Build the autograder of one lesson, to upload to a programming assignment in Gradescope."""
    from grader.course.assignment import Assignment
    from grader.course.folder import Course
    from grader.course.gradescope.bundle import write_bundle

    if len(chosen := _selected(lesson)) != 1:
        raise GraderError("An autograder is for one lesson.")
    store = _synced(Course.existing(course)) if course else None
    write_bundle(out, chosen[0], store)
    assignment = store.assignments[chosen[0]] if store else Assignment(chosen[0])
    coded, written = (sum(map(assignment.points.__getitem__, n)) for n in (assignment.exercises, assignment.written))
    print(f"Wrote {out}. In Gradescope, give the autograder {coded:g} points, and manual grading {written:g}.")


def _selected(lessons: str) -> list[str]:
    from grader.course.selection import select_lessons
    from grader.exercises import LESSONS

    return select_lessons(lessons) or list(LESSONS)


def _synced(course: "Course") -> "Course":
    from grader.course.syncing import sync

    with course.opened() as gradebook:
        sync(course, gradebook, set())
    return course


def _batch(course: "Course", device: str, jobs: int | None, seconds: float | None) -> "Batch":
    from grader.course.batch import Batch
    from grader.course.pool import available_cores
    from grader.devices import get_device
    from grader.isolation.worker import Setup

    limits = course.policy.limits
    setup = Setup(get_device(device), replace(limits, seconds=seconds or limits.seconds))
    workers = jobs or (available_cores() if setup.device.type == "cpu" else 1)
    return Batch(course, setup, workers, warn=lambda text: print(text, file=sys.stderr))
