"""A class graded by `grader grade`, by `nbgrader autograde`, and by nbgrader's stock executor in real kernels."""

import json
import shutil

import nbformat
import pytest
from nbgrader.preprocessors import ComputeChecksums, SaveCells
from nbgrader.utils import determine_grade

from grader.authoring.samples import save
from grader.course.commands import init
from grader.paths import NOTEBOOKS, SOLUTIONS
from tests.support import (
    LESSONS,
    NORM,
    WRITTEN,
    filled_in,
    nbgraders_gradebook,
    points,
    public_reference,
    run,
    solved,
    statuses,
    table,
    without_experiments,
    wrong_answer,
)

HEADS = "04_multi_head_attention"


def look_up_answer():
    """Return a layer_norm_numpy that is nothing but a table of the public outputs."""
    reference = public_reference("layer_norm_numpy").written()
    pairs = zip(reference.cases, reference.expected, strict=True)
    known = {f"{case.args['x'].double().sum():.4f}": expected.recorded["output"].tolist() for case, expected in pairs}
    return (
        f"TABLE = {known}\n"
        "def layer_norm_numpy(x, gamma, beta, eps=1e-5):\n"
        "    return np.array(TABLE[f'{x.astype(float).sum():.4f}'], dtype=x.dtype)"
    )


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a class") / "hand-ins"
    for lesson in LESSONS:
        # Training is nbval's to run.
        solution = without_experiments(json.loads((SOLUTIONS / f"{lesson}.ipynb").read_bytes()))
        save(solution, folder / "solved" / f"{lesson}.ipynb")
        save(without_experiments(filled_in(lesson, {})), folder / "untouched" / f"{lesson}.ipynb")
    mixed = solved(HEADS, split_heads=wrong_answer("split_heads"))
    save(without_experiments(mixed), folder / "mixed" / f"{HEADS}.ipynb")
    save(without_experiments(solved(layer_norm_numpy=look_up_answer())), folder / "table" / f"{NORM}.ipynb")
    run("grader", "grade", folder, "--course", folder.parent / "講義 course")
    return folder.parent / "講義 course"


def automatic_scores(course):
    with nbgraders_gradebook(course) as gradebook:
        notebooks = [n for student in gradebook.students for s in student.submissions for n in s.notebooks]
        return {(n.student.id, n.name, grade.name): grade.auto_score for n in notebooks for grade in n.grades}


def wiped_copy(course, folder):
    copy = shutil.copytree(course, folder / "copy")
    for name in ("autograded", "results"):
        shutil.rmtree(copy / name)
    (copy / "scores.csv").unlink()
    with nbgraders_gradebook(copy) as gradebook:
        for student in gradebook.students:
            gradebook.remove_student(student.id)
    return copy


def test_solutions_earn_every_automatic_point_and_untouched_notebooks_none(course):
    rows = table(course / "scores.csv")
    assert list(rows[0]) == ["student", "notebook", "exercise", "points", "max_points", "status", "mistake"]
    for lesson, exercises in LESSONS.items():
        assert points(course, "solved", lesson) == sum(exercise.points for exercise in exercises)
        written = {
            s for name, s in statuses(course, "solved", lesson).items() if name not in [e.name for e in exercises]
        }
        assert written == {"manual"}
        assert points(course, "untouched", lesson) == 0
        assert set(statuses(course, "untouched", lesson).values()) == {"unanswered"}


def test_one_mistake_costs_once_and_is_named(course):
    rows = {row["exercise"]: row for row in table(course / "scores.csv") if row["student"] == "mixed"}
    assert [rows[e.name]["status"] for e in LESSONS[HEADS]] == ["failed", "passed", "passed"]
    assert rows["split_heads"]["mistake"] in {mistake.id for mistake in public_reference("split_heads").mistakes}


def test_a_table_of_the_public_outputs_earns_nothing(course):
    [row] = [r for r in table(course / "scores.csv") if (r["student"], r["exercise"]) == ("table", "layer_norm_numpy")]
    assert (row["points"], row["status"], row["mistake"]) == ("0", "failed", "public-cases-only")


def test_the_markers_copies_are_valid_notebooks(course):
    for path in (course / "autograded").rglob("*.ipynb"):
        nbformat.validate(nbformat.read(path, 4))


def of_two_lessons(scores):
    return {key: score for key, score in scores.items() if key[1] in (HEADS, NORM)}


def test_nbgrader_autograde_reaches_the_same_engine(course, tmp_path):
    copy = wiped_copy(course, tmp_path)
    marked = copy / "submitted" / "solved" / NORM / f"{NORM}.ipynb"
    marked.write_bytes(b"\xef\xbb\xbf" + marked.read_bytes())
    run("nbgrader", "autograde", "0[47]_*", cwd=copy)
    assert automatic_scores(copy) == of_two_lessons(automatic_scores(course))
    assert table(copy / "scores.csv") == [
        row for row in table(course / "scores.csv") if row["notebook"] in (HEADS, NORM)
    ]


def test_the_stock_executor_gives_honest_hand_ins_the_same_scores(course, tmp_path):
    copy = wiped_copy(course, tmp_path)
    (copy / "nbgrader_config.py").write_text("get_config().Execute.timeout = 600")
    run("nbgrader", "autograde", HEADS, cwd=copy)
    assert not (copy / "results").exists()
    assert automatic_scores(copy) == {key: s for key, s in automatic_scores(course).items() if key[1] == HEADS}


@pytest.mark.parametrize("lesson", LESSONS)
def test_nbgraders_rule_gives_the_outputs_of_every_solution_the_same_scores(course, lesson):
    # nbval holds these outputs to a real run. test_kernel.py does the like for the untouched notebooks.
    cells = nbformat.read(SOLUTIONS / f"{lesson}.ipynb", 4).cells
    theirs = {
        cell.id.removeprefix("check-"): determine_grade(cell)[0] for cell in cells if cell.id.startswith("check-")
    }
    rows = [row for row in table(course / "scores.csv") if (row["student"], row["notebook"]) == ("solved", lesson)]
    assert theirs == {row["exercise"]: float(row["points"]) for row in rows if row["status"] != "manual"}


def test_the_gradebooks_cells_are_those_that_nbgrader_would_save(course, tmp_path):
    def cells():
        with nbgraders_gradebook(copy) as gradebook:
            notebook = gradebook.find_notebook(NORM, NORM)
            found = [*notebook.grade_cells, *notebook.solution_cells, *notebook.source_cells]
            return notebook.kernelspec, sorted(str(cell.to_dict() | {"id": ""}) for cell in found)

    copy = wiped_copy(course, tmp_path)
    (copy / "policy.toml").write_text(f"[points]\nLayerNorm = 4.5\n{WRITTEN} = 1")
    init(copy)
    ours, released = cells(), nbformat.read(copy / "release" / NORM / f"{NORM}.ipynb", 4)
    with nbgraders_gradebook(copy) as gradebook:
        gradebook.remove_notebook(NORM, NORM)
    resources = {"nbgrader": {"notebook": NORM, "assignment": NORM, "db_url": f"sqlite:///{copy}/gradebook.db"}}
    SaveCells().preprocess(*ComputeChecksums().preprocess(released, resources))
    assert cells() == ours and "4.5" in str(ours)


def test_export_validate_and_generate_assignment(course, tmp_path):
    copy = shutil.copytree(course, tmp_path / "copy")
    run("nbgrader", "export", cwd=copy)
    exported = {(row["student_id"], row["assignment"]): float(row["score"]) for row in table(copy / "grades.csv")}
    assert exported["mixed", HEADS] == points(course, "mixed", HEADS)
    assert "passes all the tests" in run("nbgrader", "validate", f"source/{NORM}/{NORM}.ipynb", cwd=copy).stdout
    assert "not attempted yet" in run("nbgrader", "validate", f"release/{NORM}/{NORM}.ipynb", cwd=copy).stdout
    ours = nbformat.read(copy / "release" / NORM / f"{NORM}.ipynb", 4)
    run("nbgrader", "generate_assignment", NORM, "--force", cwd=copy)
    regenerated = nbformat.read(copy / "release" / NORM / f"{NORM}.ipynb", 4)
    assert regenerated.cells == ours.cells
    # Only the link to the next lesson differs, which would dangle in the exchange's folders.
    assert regenerated.cells[:-1] == nbformat.read(NOTEBOOKS / f"{NORM}.ipynb", 4).cells[:-1]
