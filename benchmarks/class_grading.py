"""`grader grade` against stock `nbgrader autograde`, side by side on the same hand-ins and the same cores.

Every time is that of whole commands, start-up included. See docs/measurements.md.
"""

import csv
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer
from nbgrader.api import Gradebook

from grader.authoring.bank import variants
from grader.authoring.samples import filled_in, save
from grader.catalogue.loader import load
from grader.course.grading.pool import available_cores
from grader.course.store.folder import Course
from grader.course.store.syncing import sync_all

LESSON = "04_multi_head_attention"


def write_class(folder: Path, size: int) -> None:
    """Write hand-ins from the bank, two answers in three right. No two have the same code for any exercise."""
    pools, lesson = {}, load().lessons[LESSON]
    for name in lesson.outline.exercises:
        right, wrong = (itertools.cycle([v for v in variants(lesson, name) if v.right == k]) for k in (True, False))
        pools[name] = right, wrong
    for number in range(size):
        answers = {}
        for place, (name, (right, wrong)) in enumerate(pools.items()):
            code = next(wrong if (number + place) % 3 == 0 else right).code
            answers[name] = f"{code}\n\n{name}.__doc__ = 'By student {number}.'"
        notebook = filled_in(lesson, answers)
        # To be fair to stock nbgrader, which would run them, experiments, figures and examples are left out.
        code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        dropped = [cell["id"] for cell in code[1:] if "nbgrader" not in cell["metadata"]]
        notebook["cells"] = [cell for cell in notebook["cells"] if cell["id"] not in dropped]
        save(notebook, folder / f"student{number:04}" / f"{LESSON}.ipynb")


def timed(commands: list[tuple[list[str], Path]]) -> tuple[float, float]:
    """Run commands at once. Return the seconds, and the peak MB of all their processes, shared pages counted once."""
    start, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    running = [subprocess.Popen([sys.executable, "-m", *c], cwd=cwd, stdout=quiet, stderr=quiet) for c, cwd in commands]
    for process in running:
        while process.poll() is None:
            total = 0
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    memory = child.memory_full_info()
                    total += getattr(memory, "pss", memory.rss)
            peak = max(peak, total)
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
        if process.returncode:
            raise SystemExit(f"{process.args!r} failed.")
    return time.perf_counter() - start, peak / 2**20


def run_ours(folder: Path, size: int) -> float:
    write_class(folder / "in", size)
    seconds, peak = timed([(["grader", "grade", "in", "--course", "course"], folder)])
    print(
        f"grader grade: {size} hand-ins in {seconds:.1f} s, {seconds / size:.3f} s each, peak {peak:.0f} MB", flush=True
    )
    return seconds / size


def run_stock(folder: Path, size: int, processes: int) -> float:
    """nbgrader uses one core and one writer, so each process gets a course of its own and a share of the class."""
    courses = [Course(folder / f"stock{number}") for number in range(processes)]
    for course in courses:
        with course.opened() as gradebook:
            sync_all(course, gradebook)
        (course.root / "nbgrader_config.py").write_text("", encoding="utf-8")
    for course, student in zip(itertools.cycle(courses), sorted((folder / "in").iterdir())[:size], strict=False):
        shutil.copytree(student, course.notebook_path("submitted", student.name, LESSON).parent)
    seconds, _ = timed([(["nbgrader", "autograde", LESSON], course.root) for course in courses])
    print(f"stock nbgrader, {processes} at once: {size} hand-ins in {seconds:.1f} s, {seconds / size:.3f} s each")
    _compare_scores(folder / "course" / "scores.csv", courses)
    return seconds / size


def _compare_scores(scores: Path, courses: list[Course]) -> None:
    with scores.open(encoding="utf-8", newline="") as file:
        ours = {(row["student"], f"check-{row['exercise']}"): float(row["points"]) for row in csv.DictReader(file)}
    differences = []
    for course in courses:
        with Gradebook(f"sqlite:///{course.database}") as gradebook:
            for notebook in gradebook.notebook_submissions(LESSON, LESSON):
                scored = {(notebook.student.id, grade.name): grade.score for grade in notebook.grades}
                differences += [key for key, score in scored.items() if ours.get(key, 0) != score]
    if differences:
        raise SystemExit(f"The scores differ: {json.dumps(differences)}")


def main(
    size: Annotated[int, typer.Option(help="Hand-ins in the class.")] = 200,
    stock: Annotated[int, typer.Option(help="How many of them stock nbgrader grades too; 0 skips it.")] = 200,
    processes: Annotated[int, typer.Option(help="Stock processes at once; 0 means one per core.")] = 1,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours = run_ours(Path(folder), size)
        if stock:
            theirs = run_stock(Path(folder), min(stock, size), processes or available_cores())
            print(f"{theirs / ours:.1f} times stock nbgrader's throughput, with the same scores")


if __name__ == "__main__":
    typer.run(main)
