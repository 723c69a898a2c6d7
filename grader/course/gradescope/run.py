"""Grading one submission in Gradescope's folder layout, into its `results.json`."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from grader.course.grading.batch import Batch, BatchSummary
from grader.course.store.files import write_file
from grader.course.store.folder import Course
from grader.errors import GraderError
from grader.isolation.worker import Setup
from grader.language import _, speaking
from grader.scratch import scratch_folder


def lesson_of_bundle(source: Path) -> str:
    return str(json.loads((source / "assignment.json").read_bytes())["lesson"])


def results_for(source: Path, submission: Path) -> dict[str, Any]:
    """`source` is the unpacked bundle."""
    lesson = lesson_of_bundle(source)
    unprotected: list[str] = []
    with scratch_folder() as scratch:
        course = Course(shutil.copytree(source / "course", Path(scratch, "course")))
        shutil.copytree(submission, Path(scratch, "in", "submission"), symlinks=True)
        if not any(path.is_file() for path in Path(scratch, "in").rglob("*")):
            return _no_notebook(lesson, [])
        private = course.root, source / "course"
        setup = Setup(limits=course.policy.limits, private=private, packages=course.policy.packages)
        summary = Batch(course, setup, 1, unprotected.append).grade(Path(scratch, "in"), student="submission")
    print(*unprotected, sep="\n", file=sys.stderr)
    if summary.failed:
        # Gradescope then reports a failed autograder, which is the truth. A score of 0 would not be.
        raise GraderError("; ".join(note for entry in summary.entries for note in entry.notes))
    return _results(summary, lesson, sandboxed=not unprotected)


def _results(summary: BatchSummary, lesson: str, sandboxed: bool) -> dict[str, Any]:
    record = next((s for s in summary.results.records if s.lesson == lesson and not s.failure), None)
    if record is None:
        fates = [(e.file.parts[-1], e.lesson if e.outcome == "graded" else "; ".join(e.notes)) for e in summary.entries]
        return _no_notebook(lesson, [f"{name}: {fate}" for name, fate in fates[:20]])
    tests = [
        {
            "name": score.name,
            "score": score.points,
            "max_score": score.max_points,
            "status": "passed" if score.status == "passed" else "failed",
            "output": score.message,
            "output_format": "text",
            # Without a sandbox, an answer could read the solutions and print them.
            "visibility": "visible" if sandboxed else "after_published",
        }
        for score in record.scores
        if not score.written
    ]
    with speaking(record.language):
        output = _("Graded {file}. Written answers are marked by hand, and are not in this score.")
    output = output.format(file=record.arrival.file.removeprefix("submission/"))
    # The instructor reads this page too, and has no other report.
    output = "\n".join([output, *(f"check: {each.says}" for each in (*record.arrival.concerns, *record.concerns))])
    return _page(sum(score.points or 0 for score in record.scores if not score.written), output, tests)


def _no_notebook(lesson: str, files: list[str]) -> dict[str, Any]:
    return _page(0, "\n".join([f"No readable notebook of {lesson} was found. Upload its .ipynb file.", *files]), [])


def _page(score: float, output: str, tests: list[dict[str, Any]]) -> dict[str, Any]:
    visibility = {"visibility": "visible", "stdout_visibility": "hidden"}
    return {"score": score, "output": output, "output_format": "text", **visibility, "tests": tests}


if __name__ == "__main__":
    autograder = Path(sys.argv[1])
    results = results_for(autograder / "source", autograder / "submission")
    write_file(autograder / "results" / "results.json", json.dumps(results, indent=1))
