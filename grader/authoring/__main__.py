"""`python -m grader.authoring`: the maintainer's commands, which the Makefile calls."""

import base64
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import nbformat
import torch
import typer

from grader.authoring.build import execute, orphans, update_notebooks, update_references
from grader.authoring.independent import grade_independent, is_misjudged
from grader.authoring.proof import prove
from grader.authoring.samples import write_demo_class
from grader.authoring.source import read_lesson
from grader.authoring.survivors import grade_mutants
from grader.authoring.translating.edition import translated_solution, update_edition
from grader.authoring.translating.shelf import PARTS, Shelf
from grader.authoring.translating.worksheet import Worksheet
from grader.contract import Exercise
from grader.errors import GraderError, run_command
from grader.exercises import LESSONS
from grader.language import ENGLISH, LANGUAGES, known
from grader.paths import SOLUTIONS

app = typer.Typer(
    help="Build and prove the course. See docs/writing-an-exercise.md.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Lessons = Annotated[list[str] | None, typer.Argument(help="Lessons, by the start of their name. Default: all.")]
Verbose = Annotated[bool, typer.Option(help="Print what each wrong answer is told.")]
Language = Annotated[str, typer.Option(help="The edition.")]
Part = Annotated[str, typer.Argument(help="A lesson, by the start of its name, or `shared` or `course`.")]


def _chosen(starts: list[str] | None) -> list[str]:
    lessons = [lesson for lesson in LESSONS if not starts or lesson.startswith(tuple(starts))]
    if not lessons:
        raise GraderError(f"No lesson's name starts with {' or '.join(starts or [])}.")
    return lessons


def _exercises(starts: list[str] | None) -> list[Exercise]:
    return [exercise for lesson in _chosen(starts) for exercise in LESSONS[lesson]]


def _shelves() -> list[Shelf]:
    return [Shelf(language) for language in LANGUAGES if language != ENGLISH]


def _update_editions(shelf: Shelf, lessons: list[str], write: bool, rerun: bool = False) -> Iterator[Path]:
    yield from shelf.update(lessons, write)
    for lesson in filter(shelf.is_begun, lessons):
        yield from update_edition(shelf, lesson, write, rerun)


def _part(start: str, language: str) -> tuple[Shelf, str]:
    parts = [part for part in PARTS if part.startswith(start)]
    if len(parts) != 1:
        raise GraderError(f"{start!r} must be the start of one of these: {', '.join(PARTS)}.")
    if known(language) == ENGLISH:
        raise GraderError("English is the source, and has no catalogues.")
    return Shelf(language), parts[0]


def _name(path: Path) -> str:
    return "/".join(path.parts[-3:] if path.parent.name in LANGUAGES else path.parts[-2:])


def _fail_on(problems: list[str]) -> None:
    for problem in problems:
        print(problem)
    raise typer.Exit(bool(problems))


@app.command()
def build(
    lessons: Lessons = None,
    rerun: Annotated[bool, typer.Option(help="Execute even a lesson whose code has not changed.")] = False,
    notebooks: Annotated[bool, typer.Option(help="Build the notebooks too, not only the references.")] = True,
) -> None:
    """Rewrite the generated files that are stale."""
    for lesson in _chosen(lessons):
        for path in update_references(lesson, write=True):
            print(f"wrote {_name(path)}")
        for path in update_notebooks(lesson, write=True, rerun=rerun) if notebooks else ():
            print(f"wrote {_name(path)}")
    for shelf in _shelves() if notebooks else ():
        for path in _update_editions(shelf, _chosen(lessons), write=True, rerun=rerun):
            print(f"wrote {_name(path)}")


@app.command()
def stale(lessons: Lessons = None) -> None:
    """List the generated files that are stale and the translations that are outdated, and fail if there are any."""
    paths = orphans()
    for lesson in _chosen(lessons):
        paths += [*update_references(lesson, write=False), *update_notebooks(lesson, write=False)]
    untranslated = []
    for shelf in _shelves():
        paths += _update_editions(shelf, _chosen(lessons), write=False)
        untranslated += [line for part in (_chosen(lessons) if lessons else PARTS) for line in shelf.problems(part)]
    _fail_on([*(f"{_name(path)} is stale: run `make build`." for path in paths), *untranslated])


@app.command()
def untranslated(
    part: Part,
    everything: Annotated[bool, typer.Option("--all", help="List every message, with its translation.")] = False,
    language: Language = "ja",
) -> None:
    """Print a numbered worksheet of the messages whose translation is missing, outdated or does not fit."""
    print(Worksheet(*_part(part, language)).text(everything))


@app.command()
def translate(
    part: Part, answers: Annotated[typer.FileText, typer.Argument(encoding="utf-8-sig")], language: Language = "ja"
) -> None:
    """Take translations by their worksheet's numbers from the file ANSWERS (- for stdin) into the catalogues."""
    shelf, part = _part(part, language)
    worksheet = Worksheet(shelf, part)
    problems = worksheet.take(answers.read())
    for path in shelf.update([part], write=True):
        print(f"wrote {_name(path)}")
    left = worksheet.pending()
    print(f"{len(left)} left to translate", *(f"@{number}" for number in left[:20]))
    _fail_on(problems)


@app.command()
def run(lessons: Lessons = None, language: Language = ENGLISH) -> None:
    """Execute solutions and write nothing. With GRADER_SEED set, this tries their claims on another seed."""
    for lesson in _chosen(lessons):
        english = known(language) == ENGLISH
        execute(read_lesson(lesson) if english else translated_solution(Shelf(language), lesson), lesson)
        print(f"{lesson} holds")


@app.command()
def figures(out: Path, lessons: Lessons = None, language: Language = ENGLISH) -> None:
    """Save the figures of the executed solutions in the folder OUT, to look at. Another edition is run for it."""
    out.mkdir(parents=True, exist_ok=True)
    for lesson in _chosen(lessons):
        if known(language) == ENGLISH:
            notebook = nbformat.read(SOLUTIONS / f"{lesson}.ipynb", 4)
        else:
            notebook = execute(translated_solution(Shelf(language), lesson), lesson)
        outputs = [o for cell in notebook.cells for o in cell.get("outputs", [])]
        for number, image in enumerate(o.data["image/png"] for o in outputs if "image/png" in o.get("data", {})):
            (out / f"{lesson}-{number:02}.png").write_bytes(base64.b64decode(image))


@app.command()
def demo(out: Path) -> None:
    """Write a small made-up class into the folder OUT: one student right, one partly wrong, one untouched."""
    write_demo_class(out)


@app.command()
def bank(lessons: Lessons = None, verbose: Verbose = False) -> None:
    """Grade the bank of right and wrong variants, on the public cases and on hidden ones."""
    problems, counts = [], Counter[str]()
    for exercise in _exercises(lessons):
        proof = prove(exercise)
        problems += [f"{exercise.name}: {problem}" for problem in proof.problems]
        for variant, result in proof.results:
            counts["right" if variant.right else f"wrong, {result.diagnosis}"] += 1
            if verbose and not variant.right:
                print(f"[{variant.id}] {result}")
    print(dict(counts))
    _fail_on(problems)


@app.command()
def independent(lessons: Lessons = None, verbose: Verbose = False) -> None:
    """Grade the answers that were written without sight of the checker, and count how many mistakes are named."""
    problems, counts = [], Counter[str]()
    for exercise in _exercises(lessons):
        for answer, result in grade_independent(exercise):
            counts["right" if answer.right else f"wrong, {result.diagnosis}"] += 1
            if is_misjudged(answer, result):
                problems.append(f"{exercise.name}: {answer.id!r} gets the wrong verdict\n{result}")
            elif verbose and not answer.right:
                print(f"{exercise.name} [{result.diagnosis}: {result.mistake}] {answer.id}\n    {result.details[-2:]}")
    print(dict(counts))
    _fail_on(problems)


@app.command()
def mutants(lessons: Lessons = None, verbose: Verbose = False) -> None:
    """Grade mechanical mutants of the solutions, and fail if one passes that is not known to be equivalent."""
    problems, counts = [], Counter[str]()
    for exercise in _exercises(lessons):
        tally = grade_mutants(exercise)
        counts += tally.counts
        problems += [f"{exercise.name}: {problem}" for problem in tally.problems]
        print(exercise.name, dict(tally.counts), *(tally.told if verbose else []), sep="\n  " if verbose else " ")
    print(f"{counts.total()} mutants: {dict(counts)}")
    _fail_on(problems)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_command(app)
