"""The commands for marking by hand: on the page, in Formgrader, and in a spreadsheet."""

from pathlib import Path
from typing import Annotated

import typer

from grader.catalogue.contents import select_lessons
from grader.course.options import Encoding, Folder, Lessons, known_encoding, synced


def mark(
    context: typer.Context,
    course: Folder,
    formgrader: Annotated[
        bool, typer.Option("--formgrader", metavar="", help="Open nbgrader's Formgrader in place of the marking page.")
    ] = False,
) -> None:
    """Open the page for marking answers and settling doubts. Ctrl-C ends it. Other options go to Jupyter."""
    from grader.course.reports.publish import refresh
    from grader.course.reports.terminal import print_results
    from grader.course.store.folder import Course

    refresh(store := synced(Course.existing(course)))
    if formgrader:
        from grader.course.marking.formgrader import serve_formgrader

        print("Opening Formgrader. When you are done, press Ctrl-C here to publish the marks.", flush=True)
        code = serve_formgrader(store, context.args)
    else:
        from grader.course.marking.server import serve

        code = serve(store, context.args)
    print_results(refresh(Course.existing(course)))
    raise typer.Exit(code)


def export_marks(
    out: Annotated[Path, typer.Argument(help="The spreadsheet to write: a name that ends in .xlsx or .csv.")],
    course: Folder,
    lessons: Lessons = "",
    question: Annotated[str, typer.Option(metavar="NAME", help="One written question. Default: all.")] = "",
    share: Annotated[str, typer.Option(metavar="K/N", help="Such as 2/3: the second of three equal shares.")] = "1/1",
    marked: Annotated[bool, typer.Option("--marked", metavar="", help="Put in answers that have a mark too.")] = False,
    names: Annotated[bool, typer.Option("--names", metavar="", help="Put in the students' names.")] = False,
) -> None:
    """Write unmarked written answers to a spreadsheet, for an assistant who cannot reach the marking page."""
    from grader.course.marking.answers import Share
    from grader.course.marking.sheet_export import Selection, export_sheet
    from grader.course.reports.terminal import say
    from grader.course.store.folder import Course

    store = Course.existing(course)
    selection = Selection(select_lessons(lessons, store.assignments), question, Share.read(share), marked)
    say(export_sheet(store, out, selection, names))


def import_marks(
    file: Annotated[Path, typer.Argument(help="A spreadsheet from `export-marks`, filled in.")],
    course: Folder,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who filled it in.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar="", help="Also replace marks that were given since the export.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Take in an assistant's marks. Conflicts and unreadable rows are listed and left out, and the exit code is 1."""
    from grader.course.marking.sheet_import import import_sheet
    from grader.course.reports.publish import refresh
    from grader.course.reports.terminal import say
    from grader.course.store.folder import Course

    done = import_sheet(store := Course.existing(course), file, by, overwrite, known_encoding(encoding))
    refresh(store)
    say(done.lines())
    raise typer.Exit(bool(done.problems))
