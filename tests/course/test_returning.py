"""`grader feedback`: each zip is read back by its LMS's own rule, to see who would get what."""

import io
import json
import re
import sys
import zipfile
from subprocess import run as run_process

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from grader.checking.extract.feedback_marks import BEGIN
from grader.checking.extract.notebook_file import parse_cells
from grader.course.feedback_command import feedback
from grader.course.returning.upload import write_upload
from grader.course.store.folder import Course
from grader.errors import GraderError
from tests.course.classroom import (
    FILE,
    MOODLE,
    canvas,
    doubts,
    download,
    exported,
    give_roster,
    kinds,
    moodle_row,
    set_policy,
    settle,
)
from tests.support import NORM, WRITTEN, code_cell, filled_in, give_mark, right_answers, solved, statuses, wrong_answer

SCRIPT = "<img src=x onerror=alert(1)>"
TEAMS = "name,canvas_user_id,group_name\nWei Li,222,Team 3\nBo Ray,223,Team 3\nAl Solo,106,\n"


def of(owner):
    """A notebook whose feedback shows whose it is."""
    answer = right_answers(NORM)["LayerNorm"]
    return solved(LayerNorm=f"{answer}\n# work of {owner}")


def owner_of(content):
    [owner] = re.findall(r"work of (\w+)", content.decode())
    return owner


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, notebook in files.items():
            archive.writestr(name, json.dumps(notebook))
    return data.getvalue()


def unzipped(file):
    with zipfile.ZipFile(file) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def returned(course, form="folders", **options):
    notes = write_upload(Course(course), course.parent / "out.zip", form, **options)
    return unzipped(course.parent / "out.zip"), "\n".join(notes)


def in_moodle(course, **options):
    files, notes = returned(course, "moodle", **options)
    words = {name: name.split("/")[0].split("_", 4) for name in files}
    assert all(each[2:4] == ["assignsubmission", "file"] for each in words.values())
    return {int(words[name][1]): content for name, content in files.items()}, notes


def in_canvas(course, **options):
    files, notes = returned(course, "canvas", **options)
    found = {}
    for name, content in files.items():
        words = [word for word in name.split("_") if word != "LATE"]
        assert "/" not in name and not words[-1].startswith("link")
        found[tuple(words[1:3] if words[0] == "anon" else [word for word in words if word.isdecimal()][:2])] = content
    return found, notes


def owners(files):
    return {key: owner_of(content) for key, content in files.items()}


def moodle(name, number):
    return f"{name}_{number}_assignsubmission_file/{FILE}"


def give_worksheet(course, *rows):
    give_roster(course, "\n".join([MOODLE, *rows]), lessons="7")


def id_of_doubt(course, student):
    return next(doubt["id"] for doubt in doubts(course) if doubt["student"] == student)


def test_what_is_unmarked_or_in_doubt_is_held_back_and_named(course):
    files = {f"ann/{FILE}": of("ann"), f"bob/{FILE}": solved(**{WRITTEN: "It peeks."}), f"cy/{FILE}": "{"}
    download(course, files)
    files, notes = returned(course)
    assert owners(files) == {f"ann/{NORM}.html": "ann"}
    assert f"held back: bob, {NORM}: not marked yet: {WRITTEN}" in notes and "held back: cy" in notes
    assert {name[:2] for name in returned(course, partial=True)[0]} == {"an", "bo"}
    files, notes = returned(course, anyway=True)
    assert {name[:2] for name in files} == {"an", "cy"} and "in spite of a doubt: cy" in notes
    give_mark(course, "bob", 1.5, "Say which numbers.")
    settle(course, "unreadable", accept=True)
    files, notes = returned(course)
    assert b"Say which numbers." in files[f"bob/{NORM}.html"] and b"cut short" in files[f"cy/{NORM}.html"]
    assert "check:" not in notes and not any(b"defeats the causal mask" in page for page in files.values())


def test_bad_requests_are_refused_and_no_download_is_overwritten(course):
    with pytest.raises(GraderError, match="Nothing has been graded"):
        returned(course)
    download(course, {f"ann/{FILE}": solved(), "ann/6.ipynb": solved("06_residual")})
    assert len(returned(course)[0]) == 2 and len(returned(course, lessons=[NORM])[0]) == 1
    with pytest.raises(GraderError, match="one assignment"):
        returned(course, "moodle")
    (given := course.parent / "submissions.zip").write_bytes(before := zipped({FILE: solved()}))
    for out, form, why in (
        (given, "folders", "would be overwritten"),
        (course / "scores.csv", "folders", "ends in .zip"),
        (None, "canvas", "Name the zip"),
        (given, "exchange", "takes no zip"),
    ):
        with pytest.raises(GraderError, match=why):
            feedback(course, out, form)
    assert given.read_bytes() == before
    set_policy(course, "[points]\nLayerNorm = 9")
    with pytest.raises(GraderError, match="grader regrade"):
        returned(course, anyway=True)


def test_moodle_knows_each_page_by_its_number(course):
    flat = f"Al_Bo_9_assignsubmission_file_{FILE}"
    files = {moodle("Jo Doe", 5): of("first"), moodle("Jo Doe", 6): of("second"), flat: of("al")}
    download(course, files | {moodle("Participant", 13): of("hidden"), f"Cy Mail/{FILE}": of("cy")})
    files, notes = in_moodle(course)
    assert owners(files) == {9: "al", 13: "hidden"}
    assert "same name" in notes and "left out: Cy Mail" in notes and "did not come from Moodle" in notes
    people = {5: "Jo Doe", 6: "Jo Doe", 9: "Al_Bo", 13: "Di Fox", 20: "Cy Mail"}
    give_worksheet(course, *(moodle_row(*each) for each in people.items()))
    assert owners(in_moodle(course)[0]) == {5: "first", 6: "second", 9: "al", 13: "hidden", 20: "cy"}
    assert len({name.split("/")[0] for name in returned(course)[0]}) == 5


def test_a_moodle_group_gets_one_page_without_a_members_adjustment(course):
    set_policy(course, f'[adjustments]\n"Bob B" = {{ {NORM} = -1.5 }}')
    download(course, {moodle("Team A", 5): of("team"), f"Cy C/{FILE}": of("cy")})
    people = (3, "Ann A", "Team A"), (4, "Bob B", "Team A"), (5, "Cy C", "Team B")
    give_worksheet(course, *(moodle_row(number, name, group=group) for number, name, group in people))
    files, notes = in_moodle(course)
    # Cy's own number would be read as Team A's.
    assert owners(files) == {5: "team"} and "left out: Cy C" in notes
    assert b"adjustment" not in files[5] and b"5 / 7" in files[5] and "The adjustment for Bob B" in notes
    assert [name for name, page in returned(course)[0].items() if b"adjustment" in page] == [f"Bob B/{NORM}.html"]


def test_members_of_a_rosters_group_get_pages_of_their_own_in_moodle(course):
    give_roster(course, "Name,Group\nAnn A,Red\nBob B,Red")
    set_policy(course, f'[adjustments]\n"Ann A" = {{ {NORM} = -1.5 }}')
    download(course, {moodle("Ann A", 3): of("red")})
    files, notes = in_moodle(course)
    assert list(files) == [3] and "left out: Bob B" in notes and "worksheet" in notes
    give_worksheet(course, moodle_row(3, "Ann A"), moodle_row(4, "Bob B"))
    files, _ = in_moodle(course)
    assert b"3.5 / 7" in files[3] and b"adjustment" not in files[4] and owner_of(files[4]) == "red"


def test_a_hand_in_that_was_given_to_another_student_does_not_go_back_to_its_sender(course):
    give_roster(course, "Name\nAnn Lee\nBob Ray\nCy Fox")
    download(course, {moodle("Zed Gone", 6): of("ann"), moodle("Test User", 7): of("x"), moodle("Cy Fox", 8): of("cy")})
    settle(course, id_of_doubt(course, "Zed Gone"), student=["Ann Lee"])
    settle(course, id_of_doubt(course, "Test User"), nobody=True)
    files, notes = in_moodle(course, anyway=True)
    assert list(files) == [8] and "left out: Ann Lee" in notes and "left out: Test User" in notes
    give_worksheet(course, moodle_row(5, "Ann Lee"), moodle_row(8, "Cy Fox"))
    files, _ = in_moodle(course)
    assert owners(files) == {5: "ann", 8: "cy"} and b"Zed" not in files[5]


def test_brightspace_gets_the_downloaded_names(course):
    give_roster(course, "Name,ID\nJo Doe,1\nJo Doe,2\nBo Ray,3\nRobert Poe,4")
    set_policy(course, '[students]\n"Bobby P" = "Robert Poe"')
    people = {"7-9 - Bo Ray": "/", "11-9 - Jo Doe": " - ", "12-9 - Jo Doe": " - ", "13-9 - Bobby P": "/"}
    starts = {f"{who} - Mar 14, 2024 926 PM{joint}": f"n{who.split('-')[0]}" for who, joint in people.items()}
    download(course, {f"HW 7/{start}{FILE}": of(owner) for start, owner in starts.items()})
    settle(course, id_of_doubt(course, "Jo Doe (11)"), student=["2"])
    files, notes = returned(course, "brightspace")
    assert "held back: Jo Doe (12)" in notes and all(name.endswith(".html") for name in files)
    found = {next(owner for start, owner in starts.items() if name.startswith(start)): name for name in files}
    assert {owner: owner_of(files[name]) for owner, name in found.items()} == {n: n for n in ("n7", "n11", "n13")}


def test_canvas_gets_each_file_in_the_kind_that_was_uploaded(course):
    (folder := course.parent / "in").mkdir()
    (folder / "raybo_102_9002_work.zip").write_bytes(zipped({f"hw/{FILE}": of("bo")}))
    files = {f"doejane_LATE_101_9001_{FILE}": of("jane"), "foxdi_103_9003_linked.ipynb": of("di")}
    files |= {f"poeed_104_9004_{FILE}": "{", "kimal_105_9005_hw.pdf": "%PDF", "roerick_106_link.html": "<a>"}
    download(course, files | {f"LATE_anon_x7Kq_9007_{FILE}": of("hidden")})
    settle(course, "unreadable", accept=True)
    files, notes = in_canvas(course)
    assert f"doejane_LATE_101_9001_{FILE}" in unzipped(course.parent / "out.zip")
    [files["102", "9002"]] = unzipped(io.BytesIO(files["102", "9002"])).values()
    for content in files.values():
        nbformat.validate(json.loads(content))
    assert b"cut short" in files.pop(("104", "9004"))
    expected = {("101", "9001"): "jane", ("102", "9002"): "bo", ("103", "9003"): "di", ("x7Kq", "9007"): "hidden"}
    assert owners(files) == expected and "left out: kimal_105" in notes and "left out: roerick_106" in notes


def test_canvas_gets_the_feedback_under_the_latest_upload(course):
    download(course, {f"doejane_101_9001_{FILE}": of("jane"), f"raybo_102_9002_{FILE}": of("early")})
    worse = solved(LayerNorm=wrong_answer("LayerNorm"))
    download(course, {f"doejane_101_9011_{NORM}-1.ipynb": of("jane"), f"raybo_102_9012_{FILE}": worse}, "more")
    settle(course, "fell", file=f"raybo_102_9002_{FILE}")
    # The first download, graded again, must not bring its numbers back.
    download(course, {})
    assert owners(in_canvas(course)[0]) == {("101", "9011"): "jane", ("102", "9012"): "early"}


def test_canvas_groups_other_ids_and_excused_students(course):
    give_roster(course, TEAMS + "Jo Doe,107,\nEx Cused,108,")
    set_policy(course, f'[adjustments]\n"Wei Li" = {{ {NORM} = -1 }}\n"Al Solo" = {{ {NORM} = -2 }}')
    names = {"team_3_222_9002": "team", "soloal_106_9003": "al", "doejo_111_9004": "jo", "cusedex_108_9005": "ex"}
    download(course, {f"{name}_{FILE}": of(owner) for name, owner in names.items()})
    settle(course, "whose", student=["107"])
    gradebook = canvas(("Cused, Ex", 108, "EX"), ("Solo, Al", 106)).replace(NORM, "Homework")
    exported(course, "canvas", gradebook, column="Homework")
    files, notes = in_canvas(course)
    assert owners(files) == {("222", "9002"): "team", ("106", "9003"): "al"}
    assert b"adjustment" not in files["222", "9002"] and b"adjustment" in files["106", "9003"]
    assert "left out: Jo Doe" in notes and re.search("left out: Ex Cused.*excused", notes)


def test_canvas_members_who_are_marked_one_by_one_do_not_see_each_others_marks(course):
    others = {f"s{name}_{300 + n}_{9100 + n}_{FILE}": solved() for n, name in enumerate("ab")}
    shared = solved(**{WRITTEN: "It peeks."})
    download(course, others | {f"liwei_222_9002_{FILE}": shared, f"raybo_223_9002_{FILE}": shared})
    for mark, count in ((None, 0), (2, 0), (1, 1)):
        give_mark(course, "liwei_222", 1)
        if mark:
            give_mark(course, "raybo_223", mark)
        files, notes = in_canvas(course)
        assert [upload for _, upload in files].count("9002") == count and ("whole group" in notes) != count


def feedback_cells(notebook):
    return {place: cell["source"] for place, cell in enumerate(notebook["cells"]) if BEGIN in "".join(cell["source"])}


def test_the_notebook_keeps_every_cell_runs_nothing_and_grades_the_same_again(course):
    wrong = f"def layer_norm_numpy(x, gamma, beta, eps=1e-5):\n    raise ValueError('{SCRIPT} $a$')"
    given = filled_in(
        NORM, right_answers(NORM) | {"layer_norm_numpy": wrong, WRITTEN: "他の文を見てしまいます。"}, "ja"
    )
    download(course, {f"doejane_101_9001_{FILE}": given})
    comment = f"- **Good** start\n\n```\n\n![a](http://x/y)\n```\n\n{SCRIPT} $a<b$ <!-- end of grader feedback --> end"
    give_mark(course, "doejane_101", 1.5, comment)
    before = statuses(course, "doejane_101")
    nbformat.validate(notebook := json.loads(in_canvas(course)[0]["101", "9001"]))
    added, cells = feedback_cells(notebook), notebook["cells"]
    assert [cell for place, cell in enumerate(cells) if place not in added] == given["cells"]
    assert notebook["metadata"] == given["metadata"] and "フィードバック: 4.5 / 7" in added.pop(0)
    assert [cells[place - 1]["id"] for place in added] == ["check-layer_norm_numpy", "check-LayerNorm", WRITTEN]
    page = BeautifulSoup(MarkdownIt().render("\n\n".join(added.values())), "html.parser")
    assert not page.select("img") and page.text.count(SCRIPT) >= 2 and page.select_one("li strong").text == "Good"
    assert r"$a\lt b$" in page.text and "$a$" not in "".join(added.values())

    download(course, {f"doejane_101_9011_{FILE}": notebook}, "again")
    assert statuses(course, "doejane_101") == before | {WRITTEN: "marked"} and not kinds(course)
    assert json.loads(in_canvas(course)[0]["101", "9011"])["cells"][1:] == cells[1:]


def test_a_notebook_that_breaks_the_format_is_put_right_and_its_feedback_is_no_answer(course):
    given = solved() | {"nbformat_minor": 0, "metadata": {"kernelspec": 3, "colab": {"name": float("nan")}}}
    given["cells"] = [{"cell_type": cell["cell_type"], "source": cell["source"]} for cell in given["cells"]]
    printed = {"output_type": "stream", "name": "stdout", "text": "kept"}
    given["cells"] += [code_cell("x = 1") | {"id": "a b", "outputs": [printed, {"output_type": "odd"}]}]
    given["cells"] += [{"cell_type": "heading", "source": "# Mine", "id": "twice"}, code_cell("") | {"id": "twice"}]
    download(course, {f"doejane_101_9001_{FILE}": given})
    notebook = json.loads(content := in_canvas(course)[0]["101", "9001"])
    assert not list(nbformat.validator.iter_validate(notebook)) and b"NaN" not in content
    added, cells = feedback_cells(notebook), notebook["cells"]
    own = [cell for place, cell in enumerate(cells) if place not in added]
    assert [cell["source"] for cell in own] == [cell["source"] for cell in given["cells"]]
    assert own[-3]["outputs"] == [printed] and len({cell["id"] for cell in cells}) == len(cells)
    assert cells[max(added) - 1]["source"] == "check(LayerNorm)"

    # An editor may drop the ids, and a student may type into a feedback cell.
    notebook["cells"] = [{"cell_type": cell["cell_type"], "source": cell["source"]} for cell in cells]
    download(course, {f"doejane_101_9011_{FILE}": notebook}, "again")
    assert statuses(course, "doejane_101")[WRITTEN] == "unanswered" and not kinds(course)
    notebook["cells"][0]["source"] += "\nMy own words."
    assert parse_cells(json.dumps(notebook).encode(), "it")[0].source == "My own words."


def test_the_command_needs_neither_torch_nor_nbgrader(course):
    download(course, [f"doejane_101_9001_{FILE}"])
    options = ["feedback", "out.zip", "--format", "canvas", "--lessons", "7", "--course", course]
    arguments = [sys.executable, "-X", "importtime", "-m", "grader", *options]
    done = run_process(arguments, cwd=course.parent, capture_output=True, text=True, check=True)
    assert "Re-Upload Submissions" in done.stdout and len(unzipped(course.parent / "out.zip")) == 1
    assert "jinja2" in done.stderr and not re.search(r"\| +(torch|nbgrader)\b", done.stderr)
