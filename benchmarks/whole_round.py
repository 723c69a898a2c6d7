"""One week for a class of 300, from Canvas's download to the feedback zip: seconds for each step, and keys.

The marking is done in Chromium by a marker who needs no time to read. See docs/measurements.md.
"""

import csv
import itertools
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from playwright.sync_api import Page, expect, sync_playwright

from grader.authoring.bank import variants
from grader.authoring.samples import filled_in
from grader.catalogue.loader import load

LESSON, QUESTION = "07_layer_norm", "why_not_batch_norm"
# The keys for each of the nine ways in which an answer can meet this rubric's two points: fully, by half, or not.
OUTCOMES = ("1", "25", "2", "34", "35", "3", "4", "5", "0")
_TIME_TO_NEXT = """() => addEventListener("keydown", (event) => {
    const note = () => (window.waits ??= []).push(performance.now() - event.timeStamp);
    if (event.key === "Enter") requestAnimationFrame(note);
})"""


def write_download(folder: Path, size: int) -> None:
    """Whole notebooks. One answer of code in four is wrong, one written answer in twenty is blank, and all differ."""
    lesson, draw = load().lessons[LESSON], random.Random(0)
    pools = {name: variants(lesson, name) for name in lesson.outline.exercises}
    words = (lesson.solutions / f"{LESSON}.py").read_text(encoding="utf-8").split()
    words, rows = [word for word in words if word.isalpha()], []
    with zipfile.ZipFile(folder / "download.zip", "w", zipfile.ZIP_DEFLATED) as download:
        for number in range(size):
            answers = {QUESTION: f"{' '.join(draw.choices(words, k=70))} $x_{{{number}}}$" * bool(number % 20)}
            for name, pool in pools.items():
                is_right = draw.random() < 0.75
                code = draw.choice([variant for variant in pool if variant.right == is_right]).code
                answers[name] = f"{code}\n\n{name}.__doc__ = 'By student {number}.'"
            name = "".join(chr(ord("a") + int(digit)) for digit in f"{number:04}")
            notebook = json.dumps(filled_in(lesson, answers))
            download.writestr(f"{name}kim_{1000 + number}_{90000 + number}_{LESSON}.ipynb", notebook)
            rows.append(f'"{name}, Kim",{1000 + number},,,A,')
    heading = [f"Student,ID,SIS User ID,SIS Login ID,Section,{LESSON} (1)", "Points Possible,,,,,7"]
    (folder / "canvas.csv").write_text("\n".join([*heading, *rows]), encoding="utf-8")


@contextmanager
def step(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{time.perf_counter() - start:7.1f} s  {name}", flush=True)


def grader(folder: Path, *arguments: str) -> None:
    with step(f"grader {arguments[0]}"):
        line = [sys.executable, "-m", "grader", *arguments, "--course", "course"]
        subprocess.run(line, cwd=folder, check=True, capture_output=True)


@contextmanager
def serving(folder: Path, *options: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "grader", "mark", "--course", "course", "--no-browser", "--ip=127.0.0.1", *options]
    line += [f"--port={port}", "--IdentityProvider.token=t"]
    server = subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with step(" ".join(["grader mark", *options, "(starting)"])):
            while server.poll() is None and not _answers(port):
                time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def mark_written(page: Page, address: str) -> float:
    """Return the median seconds from Enter to the next answer."""
    page.context.add_cookies([{"name": "grader-marker", "value": "Benchmark", "url": address}])
    with step("opening the question"):
        page.goto(f"{address}/marking/written?lesson={LESSON}&question={QUESTION}&token=t")
        expect(page.locator("#whose")).to_contain_text("Answer")
    page.evaluate(_TIME_TO_NEXT)
    pressed = []
    with step("marking every written answer"):
        for outcome in itertools.cycle(OUTCOMES):
            if page.locator("#finished").is_visible():
                break
            pressed.append(len(keys := [*outcome, "Enter"]))
            for key in keys:
                page.keyboard.press(key)
            expect(page.get_by_role("status")).to_have_text("✓ Saved")
    waits = sorted(page.evaluate("waits"))
    print(f"           {sum(pressed)} keys for {len(pressed)} answers; {pressed.count(2)} of them took two")
    print(f"           Enter to the next answer: median {statistics.median(waits):.0f} ms, longest {waits[-1]:.0f} ms")
    return float(statistics.median(waits)) / 1000


def give_partial_credit(page: Page, address: str) -> None:
    rules = 0
    with step("a rule for every named mistake"):
        for name in load().lessons[LESSON].outline.exercises:
            page.goto(f"{address}/marking/code?lesson={LESSON}&question={name}")
            for fold in page.locator("main > details:has(form.group)").all():
                fold.evaluate("fold => fold.open = true")
                fold.get_by_label("Points").fill("1")
                page.keyboard.press("Enter")
                expect(fold.locator("summary").first).to_contain_text("by Benchmark")
                rules += 1
    print(f"           {rules} rules")


def time_formgrader(page: Page, address: str) -> float:
    """Return the median seconds from Next to the next hand-in's marks, on the same class."""
    page.goto(f"{address}/formgrader/gradebook/{LESSON}/{LESSON}?token=t")
    page.get_by_role("link", name="Submission #1", exact=True).click()
    waits = []
    for _ in range(11):
        page.wait_for_function("window.formgrader?.grades?.loaded")
        start = time.perf_counter()
        with page.expect_navigation():
            page.locator("li.next a").first.click()
        page.wait_for_function("window.formgrader?.grades?.loaded")
        waits.append(time.perf_counter() - start)
    return statistics.median(waits)


def main(size: Annotated[int, typer.Option(min=20, help="Students in the class.")] = 300) -> None:
    expect.set_options(timeout=60_000)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        write_download(folder := Path(name), size)
        grader(folder, "grade", "download.zip")
        grader(folder, "roster", "canvas.csv")
        grader(folder, "similar")
        page = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM", shutil.which("chromium"))
        ).new_page()
        with serving(folder) as address:
            ours = mark_written(page, address)
            give_partial_credit(page, address)
        grader(folder, "export", "grades.csv", "--format", "canvas")
        grader(folder, "feedback", "feedback.zip", "--format", "canvas")
        with (folder / "grades.csv").open(encoding="utf-8-sig") as file:
            grades = sum(bool(row[-1]) for row in list(csv.reader(file))[2:])
        with zipfile.ZipFile(folder / "feedback.zip") as upload:
            print(f"Of {size} students, {grades} have a grade and {len(upload.namelist())} get feedback.")
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        with serving(folder, "--formgrader") as address:
            theirs = time_formgrader(page, address)
        print(f"Formgrader takes {theirs * 1000:.0f} ms to the next hand-in: {theirs / ours:.0f} times as long.")


if __name__ == "__main__":
    typer.run(main)
