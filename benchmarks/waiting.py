"""How long the small, everyday commands take, as a multiple of the time that Python takes to import torch.

Each command takes turns with that import, so that both meet the same machine. See docs/measurements.md.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer
from class_grading import write_class

from grader.authoring.samples import filled_in, right_answers, save
from grader.catalogue.loader import load


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def grader(line: str) -> float:
    return seconds("-m", "grader", *line.split())


def compare(job: str, line: str, repeats: int, prepare: Callable[[], object] = lambda: None) -> None:
    pairs = []
    for _ in range(repeats):
        prepare()
        pairs.append((grader(line), seconds("-c", "import torch")))
    own, torch = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"{job:<46}{own:5.2f} s, against {torch:.2f} s: {own / torch:.2f} imports of torch", flush=True)


def main(
    size: Annotated[int, typer.Option(help="Hand-ins in the course.")] = 200,
    repeats: Annotated[int, typer.Option(help="Runs of each command. The median counts.")] = 5,
) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ |= {"GRADER_COURSE": "course", "GRADER_CACHE": str(Path("cache").resolve())}
        write_class(Path("in"), size + repeats)
        late = [Path(shutil.move(path, ".")) for path in sorted(Path("in").iterdir())[size:]]
        grader("grade in")
        Path("list.csv").write_text("\n".join(["Name", *(path.name for path in Path("in").iterdir())]), "utf-8")
        compare(f"grade, one more after {size}", "grade in", repeats, lambda: shutil.move(late.pop(), "in"))
        for line in ("report", "export grades.csv", "roster list.csv", "--help"):
            compare(line, line, repeats)
        lessons = load().lessons.values()
        for lesson in lessons:
            save(filled_in(lesson, right_answers(lesson)), Path("work", f"{lesson.name}.ipynb"))
        grader("check")
        compare(f"check again, {len(lessons)} solved notebooks", "check", repeats)


if __name__ == "__main__":
    typer.run(main)
