"""Marking in Formgrader, and reading the pages that come of it."""

import base64
import io
import signal

from matplotlib.figure import Figure
from playwright.sync_api import expect

from grader.authoring.samples import save
from tests.course.classroom import FILE, LATE_POLICY, download, set_policy
from tests.support import NORM, WRITTEN, give_mark, grade, points, run, serving, solved, statuses, table, wrong_answer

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

    with serving("mark", "--formgrader", "--course", course, cwd=course.parent) as (address, server):
        page.goto(f"{address}/?token=t")
        page.get_by_role("link", name=NORM).click()
        page.locator(f"a[href$='/{NORM}/{NORM}']").click()
        page.get_by_role("link", name="Submission #1").click()
        expect(page.get_by_text(f"It peeks. {SCRIPT}")).to_be_visible()
        expect(page.get_by_text("defeats the causal mask")).to_be_visible()
        expect(page.get_by_text("ann/final.ipynb could not be read")).to_be_visible()
        assert 321 in page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments?.loaded")
        give_mark(course, "ann", 0.5)
        page.reload()
        expect(page.locator(f"[id='{WRITTEN}']")).to_have_value("0.5")
        page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments?.loaded")
        enter(page, WRITTEN, "1.5")
        enter(page, f"{WRITTEN}-comment", "Say <b>which</b> numbers.")
        enter(page, "check-LayerNorm", "1")
        assert page.evaluate("window.ran") is None
        server.send_signal(signal.SIGINT)
        assert server.wait(120) == 0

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


def test_every_page_shows_the_true_state_and_every_button_works_or_says_why_not(course, page):
    set_policy(course, LATE_POLICY)
    late = {f"7-9 - Bo Ray - Mar 14, 2024 926 PM/{FILE}": solved(**{WRITTEN: "It peeks."})}
    download(course, late | {f"ann/{FILE}": solved(), f"cy/{FILE}": "{"})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))

    def visit(path):
        page.goto(f"{address}/formgrader/{path}")
        page.wait_for_function("window.models?.loaded")

    def row(text):
        return page.locator("tr", has_text=text)

    def press(link, says):
        link.click()
        expect(dialog := page.locator(".modal.in")).to_contain_text(says)
        assert "Traceback" not in dialog.inner_text()
        dialog.get_by_text("OK", exact=True).click()
        expect(page.locator(".modal-backdrop")).to_have_count(0)

    with serving("mark", "--formgrader", "--course", course, cwd=course.parent) as (address, _server):
        page.goto(f"{address}/?token=t")
        for path in (
            f"gradebook/{NORM}/{NORM}",
            "manage_students/ann",
            f"manage_students/ann/{NORM}",
            "manage_students",
        ):
            visit(path)
            expect(page.get_by_text("before late penalties")).to_be_visible()
        press(page.get_by_text("Add new student"), "grader roster")

        visit(f"manage_submissions/{NORM}")
        expect(row("Bo Ray")).to_contain_text("needs manual grading4 / 7")
        expect(row("cut short")).to_contain_text("not graded")
        assert "needs autograding" not in (text := page.inner_text("table")) and "None, None" not in text
        press(row("cut short").locator(".autograde a"), "cut short or damaged")
        press(row("Bo Ray").locator(".generate-feedback a"), "not marked yet")
        press(row("Bo Ray").locator(".release-feedback a"), "does not use nbgrader's exchange")
        give_mark(course, "Bo Ray", 2)
        press(row("Bo Ray").locator(".autograde a"), "Successfully autograded")
        expect(row("Bo Ray")).to_contain_text("graded5.6 / 7")

        with (course / "nbgrader_config.py").open("a", encoding="utf-8") as config:
            config.write('c.CourseDirectory.course_id = "cs480"')
        visit("manage_assignments")
        press(page.get_by_role("link", name="Add new assignment"), "grader new")
        for button, says in (
            ("edit", "policy.toml"),
            ("assign", "Successfully created"),
            ("release", "Successfully released"),
            ("collect", "Successfully collected"),
            ("generate-feedback", "Successfully generated"),
            ("release-feedback", "held back: cy"),
            ("release", "Successfully unreleased"),
        ):
            press(row(NORM).locator(f"td.{button} a"), says)
        preview = page.request.get(address + row(NORM).locator(".preview a").get_attribute("href"))
        assert preview.ok and preview.url.endswith(f"/release/{NORM}") and not errors
