"""Marking in Formgrader, and reading the pages that come of it."""

import base64
import io
import signal

from matplotlib.figure import Figure
from playwright.sync_api import expect

from grader.authoring.samples import save
from tests.support import NORM, WRITTEN, grade, points, run, serving, solved, statuses, table, wrong_answer

SCRIPT = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"


def plot():
    figure, file = Figure(figsize=(3.21, 1), dpi=100), io.BytesIO()
    figure.subplots().plot([0, 1])
    figure.savefig(file, format="png")
    return base64.b64encode(file.getvalue()).decode()


def enter(page, field, text):
    page.locator(f"[id='{field}']").fill(text)
    with page.expect_response(lambda response: response.request.method == "PUT" and response.ok):
        page.locator(f"[id='{field}']").press("Tab")


def test_marks_comments_and_overrides_reach_scores_feedback_and_exports(course, page):
    notebook = solved(LayerNorm=wrong_answer("LayerNorm", "eps-outside-root"), **{WRITTEN: f"It peeks. {SCRIPT}"})
    experiment = next(cell for cell in notebook["cells"] if "experiment" in cell["metadata"].get("tags", []))
    shown = [{"image/png": plot()}, {"text/html": SCRIPT}, {"image/png": f'">{SCRIPT}'}]
    experiment["outputs"] = [{"output_type": "display_data", "metadata": {}, "data": data} for data in shown]
    save(notebook, course.parent / "in" / "ann" / "hw.ipynb")
    (course.parent / "in" / "ann" / "final.ipynb").write_text("{")
    grade(course)

    with serving("mark", "--course", course, cwd=course.parent) as (address, server):
        page.goto(f"{address}/?token=t")
        page.get_by_role("link", name=NORM).click()
        page.locator(f"a[href$='/{NORM}/{NORM}']").click()
        page.get_by_role("link", name="Submission #1").click()
        expect(page.get_by_text(f"It peeks. {SCRIPT}")).to_be_visible()
        expect(page.get_by_text("defeats the causal mask")).to_be_visible()
        expect(page.get_by_text("ann/final.ipynb could not be read")).to_be_visible()
        assert 321 in page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments?.loaded")
        enter(page, WRITTEN, "1.5")
        enter(page, f"{WRITTEN}-comment", "Say <b>which</b> numbers.")
        enter(page, "check-LayerNorm", "1")
        assert page.evaluate("window.ran") is None
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0

    assert points(course, "ann") == 4.5 and statuses(course, "ann")[WRITTEN] == "marked"
    run("grader", "settle", "unreadable", "--accept", "--course", course)
    run("grader", "export", "out.csv", "--course", course, cwd=course.parent)
    assert table(course.parent / "out.csv")[0]["total"] == "4.5"

    page.goto((course / "report.html").as_uri())
    expect(page.get_by_text("eps-outside-root")).to_be_visible()
    page.get_by_role("link", name="4.5").click()
    for text in ("4.5 / 7", "Say <b>which</b> numbers.", SCRIPT, "what stands under the root", "by hand"):
        expect(page.get_by_text(text).first).to_be_visible()
    assert page.evaluate("window.ran") is None
