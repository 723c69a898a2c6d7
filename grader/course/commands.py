"""The instructor's subcommands. Each imports what it needs, so that `--help` is quick."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grader.catalogue import Catalogue
from grader.catalogue.contents import select_lessons
from grader.catalogue.loader import load
from grader.course.doubt_commands import doubts, settle
from grader.course.feedback_command import feedback
from grader.course.marking_commands import export_marks, import_marks, mark
from grader.course.options import AnyFolder, Encoding, Folder, Jobs, Lessons, Seconds, batch_for, known_encoding, synced
from grader.course.similar_command import similar
from grader.errors import GraderError
from grader.options import PASSES_ON, Device

if TYPE_CHECKING:
    from grader.course.store.folder import Course


class Format(StrEnum):
    table = "table"
    canvas = "canvas"
    moodle = "moodle"
    brightspace = "brightspace"


def add_to(app: typer.Typer) -> None:
    marking = mark, similar, export_marks, import_marks
    week = handout, grade, doubts, settle, *marking, report, export, feedback, release
    for command in (init, roster, *week, regrade, gradescope):
        app.command(rich_help_panel="Teaching", context_settings=PASSES_ON if command is mark else None)(command)


def init(course: Folder) -> None:
    """Create a course folder, with a policy.toml for due dates, points and limits."""
    from grader.course.store.folder import Course

    print(f"The course is ready. Its rules are in {synced(Course(course)).policy_file}")


def roster(
    file: Annotated[Path, typer.Argument(help="A CSV or Excel file with a heading row, such as an LMS's gradebook.")],
    course: Folder,
    encoding: Encoding = None,
    lessons: Annotated[
        str,
        typer.Option(
            metavar="LIST", help="Use it for these lessons only, beside the roster: for their groups or times."
        ),
    ] = "",
) -> None:
    """Give the course its list of students, and show who does not match the hand-ins so far."""
    from grader.course.reports.publish import refresh
    from grader.course.reports.terminal import checks, print_roster, say
    from grader.course.roster.people import read_roster
    from grader.course.roster.stored import keep_for_lessons, keep_roster
    from grader.course.store.folder import Course

    store, given = Course.existing(course), read_roster(file, known_encoding(encoding))
    if lessons:
        keep_for_lessons(store, given, select_lessons(lessons, store.assignments), "roster")
    else:
        keep_roster(store, given)
    print_roster(given, refresh(store))
    say([] if encoding else checks(given.encoding_note()))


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
    solutions: Annotated[
        str, typer.Option(metavar="LIST", help="Put in the worked solutions of these lessons, as `release` does.")
    ] = "",
    language: Annotated[str, typer.Option(envvar="GRADER_LANGUAGE", help="The edition: en or ja.")] = "en",
    url: Annotated[str, typer.Option(help="The repository that you will push it to, for Colab to install from.")] = "",
    course: AnyFolder = None,
) -> None:
    """Write what students get: lessons and checks, with no solution. It installs and runs on its own."""
    from grader.course.handout.contents import Handout
    from grader.course.handout.releasing import lessons_that_are_over, released_stand_ins
    from grader.course.store.folder import Course
    from grader.course.store.policy import Policy

    # Syncing keeps this edition in the course, so that it is known when it comes back.
    store = synced(Course.existing(course)) if course else None
    catalogue, policy = _catalogue(store), store.policy if store else Policy()
    chosen, released = _selected(lessons, catalogue), released_stand_ins(catalogue, stand_ins, policy)
    worked = _as_built(lessons_that_are_over(catalogue, solutions, policy), store)
    given = Handout(catalogue, _as_built(chosen, store), released, language, policy, url, worked)
    done = given.write(out)
    print(f"Wrote {out}: {', '.join(given.lessons)}.\nStand-ins: {', '.join(given.stand_ins) or 'none'}.")
    if worked:
        print(f"Worked solutions: {', '.join(worked)}.")
    if changed := [*done.kept, *done.set_aside]:
        print(f"Changed there since the last handout, and kept: {', '.join(changed)}.")


def release(
    out: Annotated[Path, typer.Argument(help="A name that ends in .zip, or a handout's folder to add to.")],
    lessons: Annotated[str, typer.Option(metavar="LIST", help='Such as 7, or 0-3. "due" means all that are over.')],
    course: AnyFolder = None,
) -> None:
    """Write the worked solutions and model answers of some lessons, as a small update to a handout."""
    from grader.course.handout.releasing import lessons_beneath, lessons_that_are_over, write_release
    from grader.course.store.folder import Course
    from grader.course.store.policy import Policy

    store = Course.existing(course) if course else None
    catalogue, policy = _catalogue(store), store.policy if store else Policy()
    if not (chosen := _as_built(lessons_that_are_over(catalogue, lessons, policy), store)):
        raise GraderError("That names no lesson that is over, so there is nothing to release.")
    write_release(catalogue, chosen, out)
    print(f"Wrote the solutions of {', '.join(chosen)} to {out}.")
    if out.is_file():
        print(f"Students add them with: grader update {out.name}")
    if beneath := lessons_beneath(catalogue, chosen):
        print(f"Students can read them all. To run those that build on {', '.join(beneath)}, they need those too.")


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
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The encoding of names in a zip, such as cp850, if they come out wrong."),
    ] = None,
) -> None:
    """Grade new and changed hand-ins; write scores, feedback and the report. Exits with 1 on a grader's fault."""
    from grader.course.grading.summary import print_summary
    from grader.course.store.folder import Course
    from grader.course.store.policy import parse_time

    try:
        time = parse_time(received).isoformat() if received else ""
    except ValueError:
        raise GraderError(f'--received is {received!r}, and must be like "2027-04-18 09:00".') from None
    print_summary(
        run := batch_for(Course(course), device, jobs, time_limit).grade(submissions, time, known_encoding(encoding))
    )
    raise typer.Exit(run.failed)


def report(course: Folder) -> None:
    """Bring scores.csv, the feedback and report.html up to date with marks, due dates and the roster."""
    from grader.course.reports.publish import refresh
    from grader.course.reports.terminal import print_results
    from grader.course.store.folder import Course

    print_results(refresh(Course.existing(course)))


def regrade(
    course: Folder, lessons: Lessons = "", device: Device = "cpu", jobs: Jobs = None, time_limit: Seconds = None
) -> None:
    """Grade stored hand-ins again after points, checks or the package changed. Shows whose score moved; keeps marks."""
    from grader.course.grading.summary import print_summary
    from grader.course.store.folder import Course

    store = Course.existing(course)
    print_summary(run := batch_for(store, device, jobs, time_limit).regrade(_selected(lessons, store.catalogue)))
    raise typer.Exit(run.failed)


def export(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    course: Folder,
    form: Annotated[Format, typer.Option("--format", help="A plain table, or an LMS's import.")] = Format.table,
    lessons: Lessons = "",
    gradebook: Annotated[
        Path | None, typer.Option(help="The LMS's gradebook export, or Moodle's worksheet. Default: the roster.")
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(help="The assignment to fill, for one lesson. Default: one named after the lesson, or a new one."),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", metavar="", help="Export totals with unmarked answers in them too.")
    ] = False,
    encoding: Encoding = None,
    anyway: Annotated[bool, typer.Option("--anyway", metavar="", help="Export grades that are in doubt too.")] = False,
) -> None:
    """Write grades for a spreadsheet or an LMS. An absent student gets no grade, and one in doubt is held back.

    For Canvas and Brightspace, start from Grades > Export. For Moodle, start from "Download grading worksheet".
    """
    from grader.course.exports.export import export as write_export
    from grader.course.reports.terminal import say
    from grader.course.store.folder import Course

    store = Course.existing(course)
    # A lesson that this install lacks still has its grades.
    chosen = select_lessons(lessons, store.assignments)
    notes = write_export(store, out, form, chosen, gradebook, column, partial, known_encoding(encoding), anyway)
    say([*notes, f"Wrote {out}"])


def gradescope(
    out: Annotated[Path, typer.Argument(help="The zip to write. It holds the solutions: keep it from students.")],
    lesson: Annotated[str, typer.Option(help="The assignment's lesson, such as 7.")],
    course: AnyFolder = None,
) -> None:
    """Build the autograder of one lesson, to upload to a programming assignment in Gradescope."""
    from grader.course.gradescope.bundle import write_bundle
    from grader.course.store.assignment import Assignment
    from grader.course.store.folder import Course

    store = synced(Course.existing(course)) if course else None
    if len(chosen := _as_built(_selected(lesson, catalogue := _catalogue(store)), store)) != 1:
        raise GraderError("An autograder is for one lesson.")
    write_bundle(out, chosen[0], store)
    assignment = store.assignments[chosen[0]] if store else Assignment(chosen[0], catalogue.lessons[chosen[0]])
    coded, written = (sum(map(assignment.points.__getitem__, n)) for n in (assignment.exercises, assignment.written))
    print(f"Wrote {out}. In Gradescope, give the autograder {coded:g} points, and manual grading {written:g}.")


def _catalogue(course: "Course | None") -> Catalogue:
    return course.catalogue if course else load()


def _selected(lessons: str, catalogue: Catalogue) -> list[str]:
    return select_lessons(lessons, catalogue.lessons, catalogue.left_out) or list(catalogue.lessons)


def _as_built(lessons: list[str], course: "Course | None") -> list[str]:
    """Refuse to give out a lesson without the edits that its author believes to be in it."""
    from grader.course.store.own_lessons import edited_since_built

    if edited := [name for name in (edited_since_built(course.root) if course else []) if name in lessons]:
        raise GraderError(f"{edited[0]} was edited after it was built: run `grader build` first.")
    return lessons
