"""The `grader` command. Each subcommand imports what it needs, so that `--help` is quick."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from grader.errors import GraderError, run_command
from grader.language import _, use_language
from grader.options import PASSES_ON, Device
from grader.paths import PACKAGE
from grader.workspace import default_language, fill_workspace, in_another_language, jupyter_command, lessons_in

app = typer.Typer(
    help="The Transformer Workbook: learn the Transformer by building it. To begin, run: grader lab",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Language = Annotated[
    str | None, typer.Option(envvar="GRADER_LANGUAGE", help="en or ja. Default: that of your notebooks, else en.")
]
_WORK, _PANEL = Path("work"), "Studying"


@app.command(context_settings=PASSES_ON, rich_help_panel=_PANEL)
def lab(
    context: typer.Context,
    folder: Annotated[Path, typer.Option(help="Your working copy. Missing lessons are added to it.")] = _WORK,
    language: Language = None,
    device: Device = "auto",
) -> None:
    """Open JupyterLab on the first lesson, in your own copy of the notebooks. Other options go to JupyterLab."""
    from grader.devices import get_device

    use_language(language := language or default_language())
    get_device(device)
    added = fill_workspace(folder, language)
    if added:
        message = _("Lessons copied into {folder}: {count}. Your work there is never overwritten.")
        print(message.format(count=len(added), folder=folder), flush=True)
    if others := in_another_language(folder, language):
        message = _(
            "Lessons in {folder} that are in another language, and stay so: {count}. "
            "For this edition of them, run: grader lab --language {language} --folder {folder}-{language}"
        )
        print(message.format(count=len(others), folder=folder, language=language), flush=True)
    first = (added or lessons_in(language))[0].name
    command = [*jupyter_command(folder, f"/lab/tree/{first}"), *context.args]
    os.environ["GRADER_DEVICE"] = device
    if sys.platform == "win32":
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)


@app.command(rich_help_panel=_PANEL)
def check(
    notebooks: Annotated[
        list[Path] | None, typer.Argument(help="Notebooks or folders. Default: ./work if it exists, else this folder.")
    ] = None,
    language: Language = None,
    device: Device = "auto",
) -> None:
    """Show your progress through saved notebooks, and what is wrong. Exits with 1 if an answer fails."""
    from grader.checking.overview import overview
    from grader.checking.saved import check_notebooks, read_notebooks
    from grader.devices import get_device
    from grader.isolation.worker import Setup, Worker

    use_language(language or default_language())
    found = read_notebooks(notebooks or [_WORK if _WORK.is_dir() else Path()], language)
    use_language(found[-1].language)
    with Worker(Setup(get_device(device))) as worker:
        results = check_notebooks(found, worker.observe)
    attempted = [result for lesson in results.values() for result in lesson if result.status != "unanswered"]
    print(*(result for result in attempted if result.notes or not result.passed), overview(results), sep="\n\n")
    raise typer.Exit(not all(result.passed for result in attempted))


@app.command(rich_help_panel=_PANEL)
def update(handout: Annotated[Path, typer.Argument(help="The newer handout: its zip, or its folder.")]) -> None:
    """Add a newer handout to the one in this folder. Nothing that you have changed is overwritten."""
    from grader.updates import MANIFEST, install, read_handout

    use_language(default_language())
    if not Path(MANIFEST).is_file():
        raise GraderError(_("Run this in the folder of your first handout, which holds its README.md."))
    done = install(read_handout(handout), Path())
    for names, message in (
        ([name for name in done.added if name.endswith(".ipynb")], _("New: {name}")),
        (
            [name for name in done.replaced if name.endswith(".ipynb")],
            _("Corrected: {name}. Your copy in work/ stays."),
        ),
        (done.kept, _("Left as it is, since you changed it: {name}")),
        (done.set_aside, _("A file that you changed is kept as {name}")),
    ):
        for name in names:
            print(message.format(name=name))
    if "pyproject.toml" in done.replaced:
        print(_("The requirements have changed: run the README's install command again."))
    print(_("Up to date. `grader lab` copies new lessons into work/."))


# A handout has only the student's half of the package.
if (PACKAGE / "course" / "commands.py").exists():
    import_module("grader.course.commands").add_to(app)


def main() -> None:
    if os.name == "posix" and sys.getfilesystemencoding() != "utf-8":
        # Students' names become folders, and a legacy locale cannot spell them all. The terminal keeps its encoding.
        os.environ |= {"PYTHONUTF8": "1", "PYTHONIOENCODING": sys.stdout.encoding}
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "grader", *sys.argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        # A terminal that cannot show ✓ or a student's name should still show the rest.
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    run_command(app)
