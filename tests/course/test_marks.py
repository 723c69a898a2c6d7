"""Marks, rubrics and rules, through the actions of the marking page."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grader.authoring.samples import save
from grader.course.marking.answers import Refused, Share, read_question, together
from grader.course.marking.giving import Conflict
from grader.course.reports.publish import look
from grader.course.store.folder import Course
from grader.course.store.gradebook import Gradebook
from tests.course.classroom import doubts, kinds, set_policy, settle, totals
from tests.course.markers import Marker, answered, published, stored
from tests.support import (
    NORM,
    WRITTEN,
    batch,
    filled_in,
    give_mark,
    grade,
    hand_in,
    points,
    right_answers,
    solution_cell,
    statuses,
    wrong_answer,
)

EPS, VARIANCE, CODE = "eps-outside-root", "variance-divides-by-d-minus-1", "check-LayerNorm"


def feedback(course, student):
    return (published(course) / "feedback" / student / f"{NORM}.html").read_text(encoding="utf-8")


def test_a_mark_is_nbgraders_and_its_student_reads_only_the_items_given(course):
    answered(course, ann="It peeks.", bob="No idea.")
    marker = Marker(course).give("ann", "25", comment="Which <b>numbers</b>?")
    manual, comment, waits = stored(course, "ann")
    assert (manual, waits) == (1.5, False) and comment.startswith("- +1: Statistics taken over positions")
    assert (
        marker.rows["ann"]["mark"]["by"] == "Ito" and marker.rows["ann"]["mark"]["comment"] == "Which <b>numbers</b>?"
    )
    page = feedback(course, "ann")
    assert "defeats the causal mask" in page and "&lt;b&gt;numbers" in page
    assert "other sentences" not in page and "Ito" not in page
    assert totals(course) == {"ann": "6.5", "bob": ""}


def test_every_mark_follows_a_change_of_an_item_and_keeps_its_marker(course):
    answered(course, ann="One.", bob="Two.", cy="Three.")
    Marker(course, "Ada").give("ann", "2", comment="Good.").give("bob", "24").give("cy", points="1")
    other = Marker(course, "Ben")
    marker = Marker(course).edit("2", points="0,25", words="It  sees\nthe future.")
    assert stored(course, "ann")[:2] == (0.25, "- +0.25: It sees the future.\n\nGood.")
    assert [stored(course, student)[0] for student in ("bob", "cy")] == [1.25, 1]
    assert marker.rows["ann"]["mark"]["by"] == "Ada"
    # An edit of the rubric is no conflict for somebody who looked before it. A second edit of that item is.
    with pytest.raises(Refused, match="now worth 0.25"):
        other.edit("2", points="2")
    other.give("bob", "2")
    marker.look().edit("new", points="-1", words="Too long.").give("ann", "26").give("cy", "16")
    assert [stored(course, student)[0] for student in ("ann", "cy")] == [0, 1]
    with pytest.raises(Refused, match="Marks that have this item: 2"):
        marker.ask("remove_item", item=marker.items["6"]["id"], version=marker.items["6"]["version"])
    marker.ask("remove_item", item=marker.items["3"]["id"], version=marker.items["3"]["version"])
    assert marker.look().items["5"]["words"] == "Too long."


def test_the_items_are_in_the_students_language_until_their_words_change(course):
    save(filled_in(NORM, right_answers(NORM) | {WRITTEN: "未来が見える。"}, "ja"), course.parent / "in/aki/a.ipynb")
    answered(course, ann="It peeks.")
    marker = Marker(course).give("aki", "2").give("ann", "1").edit("2", points="0.5")
    assert "因果マスク" in stored(course, "aki")[1] and stored(course, "ann")[1] == "- +2: The answer is complete."
    assert not stored(marker.give("aki", "1").course, "aki")[1].isascii()
    marker.edit("1", words="All there.")
    assert stored(course, "aki")[1] == "- +2: All there."


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"keys": "23"}, "Items 2 and 3 cannot both"),
        ({"keys": "12"}, "Items 1 and 2 cannot both"),
        ({"points": "2.5"}, "from 0 to 2"),
        ({"points": "-1"}, "from 0 to 2"),
        ({"points": "nan"}, "must be a number"),
        ({"comment": "x" * 10_001}, "10,000 characters"),
    ],
)
def test_an_impossible_mark_is_refused_in_words(course, given, cause):
    answered(course, ann="One.")
    with pytest.raises(Refused, match=cause):
        Marker(course).give("ann", **given)
    assert stored(course, "ann") == (None, None, True)


def test_two_markers_never_overwrite_each_other_unseen(course):
    answered(course, ann="Same.", bob="Same.")
    ada, ben, same = Marker(course, "Ada"), Marker(course, "Ben"), Marker(course, "Cy")
    ada.give("bob", "1")
    with pytest.raises(Conflict, match="Ada gave 2 points") as conflict:
        ben.give("ann bob", "0")
    assert [stored(course, student)[0] for student in ("ann", "bob")] == [None, 2]
    # Sent again after a lost reply, or agreed on, a mark is no conflict.
    assert same.give("bob", "1").rows["bob"]["mark"]["by"] == "Ada"
    ben.ask("mark", seen=conflict.value.now, items=[ben.items["0"]["id"]])
    assert [stored(course, student)[0] for student in ("ann", "bob")] == [0, 0]


def test_of_markers_who_press_at_one_moment_exactly_one_wins(course):
    answered(course, ann="One.")
    markers, start = [Marker(course, name) for name in "12345"], threading.Barrier(5)

    def press(marker):
        start.wait()
        try:
            return marker.give("ann", marker.name).name
        except Conflict:
            return None

    with ThreadPoolExecutor(5) as pool:
        [winner] = filter(None, pool.map(press, markers))
    assert Marker(course).rows["ann"]["mark"]["by"] == winner


def test_formgraders_marks_are_the_same_marks(course):
    answered(course, ann="One.")
    marker = Marker(course).give("ann", "2")
    give_mark(course, "ann", 0.5, "Changed there.")
    with pytest.raises(Conflict, match="Formgrader gave 0.5 points with the comment “Changed there.”"):
        marker.give("ann", "1")
    marker.look().edit("2", points="2")
    assert stored(course, "ann")[:2] == (0.5, "Changed there.")
    marker.give("ann", "1").ask("undo")
    assert stored(course, "ann")[:2] == (0.5, "Changed there.")


def test_undo_goes_back_step_by_step_and_spares_others_marks(course):
    answered(course, ann="Same.", bob="Same.", cy="Other.")
    ada = Marker(course, "Ada").give("cy", "2")
    ben = Marker(course, "Ben").give("cy", "1").give("ann bob", "4")
    ada.look().give("bob", "0").edit("2", points="0.75")
    assert ben.ask("undo") == {"undone": ["ann"], "kept": ["bob"]}
    assert stored(course, "ann") == (None, None, True) and stored(course, "bob")[0] == 0
    assert ben.ask("undo")["undone"] == ["cy"]
    assert stored(course, "cy")[0] == 0.75 and ben.look().rows["cy"]["mark"]["by"] == "Ada"
    assert ben.ask("undo") == {"undone": [], "kept": []}


def test_a_mark_never_lands_on_an_answer_that_its_marker_has_not_seen(course):
    answered(course, ann="First.", bob="First too.")
    marker = Marker(course).give("bob", "2").give("bob", "1")
    answered(course, ann="Second.", bob="Second too.")
    with pytest.raises(Conflict, match="another answer") as conflict:
        marker.give("ann", "1")
    assert conflict.value.now is None and stored(course, "ann")[0] is None
    # Neither an edit of the rubric nor an undo makes an old mark count for the new text.
    assert marker.look().edit("1", points="1.5").rows["bob"]["mark"]["stale"]
    assert kinds(published(course)) == [("mark", "bob")] and points(course, "bob") == 5
    marker.ask("undo")
    assert stored(course, "bob") == (None, None, True)


def test_an_accepted_mark_is_marked_in_formgrader_too_and_says_who_let_it_stand(course):
    answered(course, ann="First.")
    Marker(course).give("ann", "1")
    answered(course, ann="Second.")
    settle(course, found := doubts(course)[0]["id"], accept=True)
    mark = Marker(course).rows["ann"]["mark"]
    assert stored(course, "ann")[::2] == (2, False) and (mark["by"], mark["keptBy"]) == ("Ito", "Prof. Ito")
    settle(course, found, undo=True)
    assert stored(course, "ann")[::2] == (2, True) and kinds(course) == [("mark", "ann")]


def test_marking_goes_on_during_a_grading_run(course, monkeypatch):
    answered(course, ann="One.", bob="Two.")
    marker, save_scores, marking = Marker(course), Gradebook.save_scores, []

    def mark_meanwhile(gradebook, assignment, record):
        # The worst moment: the run has read bob's marks, and has not yet stored his new answer.
        marking.extend(pool.submit(each.give, student, "1") for student, each in others.items())
        threading.Event().wait(0.3)
        save_scores(gradebook, assignment, record)

    others = {"ann": marker, "bob": Marker(course)}
    monkeypatch.setattr(Gradebook, "save_scores", mark_meanwhile)
    with ThreadPoolExecutor(2) as pool:
        answered(course, bob="Rewritten.")
        with Course(course).locked():
            assert pool.submit(lambda: Marker(course, "Ada").give("bob", comment="Later.")).result(30)
    assert marking[0].exception() is None and isinstance(marking[1].exception(), Conflict)
    assert [stored(course, student)[0] for student in ("ann", "bob")] == [2, None]


def test_after_a_change_of_the_questions_points_the_rubric_and_its_marks_can_be_scaled(course):
    answered(course, ann="One.", bob="Two.", cy="Three.")
    Marker(course).give("ann", "25").give("bob", points="1").give("cy", "1")
    set_policy(course, f"[points]\n{WRITTEN} = 4")
    answered(course, cy="Rewritten.")
    marker = Marker(course)
    assert marker.items["5"]["points"] == 1 and marker.ask("rescale") == {"count": 1}
    assert stored(course, "ann")[::2] == (3, False)
    assert kinds(published(course)) == [("mark", "bob"), ("mark", "cy")]


@pytest.mark.parametrize("how", ["settled", "kept"])
def test_a_mark_that_stands_after_a_change_of_the_maximum_keeps_its_points_everywhere(course, how):
    answered(course, ann="One.")
    Marker(course).give("ann", "1")
    set_policy(course, f"[points]\n{WRITTEN} = 10")
    batch(course).regrade([NORM])
    if how == "settled":
        settle(course, "mark", accept=True)
    else:
        (marker := Marker(course, "Ben")).ask("keep", seen={"ann": marker.rows["ann"]["version"]})
    mark = Marker(course).edit("3", words="Other words.").rows["ann"]["mark"]
    assert (mark["points"], mark["items"], mark["by"], points(published(course), "ann")) == (2, (), "Ito", 7)


def test_a_comment_typed_with_pauses_is_one_step_to_undo(course):
    answered(course, ann="Same.", bob="Same.")
    marker = Marker(course).give("ann bob", "2")
    for comment in ("Good", "Good picture", "Good picture here."):
        marker.give("ann bob", "2", comment=comment)
    assert stored(course, "bob")[1].endswith("here.") and sorted(marker.ask("undo")["undone"]) == ["ann", "bob"]
    assert [marker.look().rows[student]["mark"]["comment"] for student in ("ann", "bob")] == ["", ""]
    assert stored(course, "bob")[0] == 1


def test_an_answer_that_only_the_marker_found_is_not_called_missing(course):
    answered(course, ann="", bob="")
    Marker(course).give("ann", "2")
    assert ["No answer was found" in feedback(course, student) for student in ("ann", "bob")] == [False, True]
    assert statuses(course, "ann")[WRITTEN] == "marked"


def test_blank_and_same_answers_are_together_and_late_hand_ins_move_no_share(course):
    def shares():
        answers = read_question(look(Course(course)), NORM, WRITTEN).answers
        groups = sorted(sorted(answer.record.student for answer in group) for group in together(answers))
        return groups, [{a.record.student for a in answers if Share(n, 2).has(a)} for n in (1, 2)]

    elsewhere = filled_in(NORM, right_answers(NORM))
    elsewhere["cells"].insert(
        1, {"cell_type": "markdown", "metadata": {}, "source": "Later words get into the mean here."}
    )
    save(elsewhere, course.parent / "in/gil/a.ipynb")
    answered(course, ann="It  peeks.", bob="It\npeeks. ", cy="", dee="YOUR ANSWER HERE", eve="Other.", fay="More.")
    groups, before = shares()
    assert groups == [["ann", "bob"], ["cy", "dee"], ["eve"], ["fay"], ["gil"]]
    assert sum(map(len, before)) == 7 and any({"ann", "bob"} <= share for share in before) and all(before)
    assert "Later words" in Marker(course).ask("more", student="gil")["stray"]
    answered(course, aaron="Late.", zoe="Late too.")
    assert [share - {"aaron", "zoe"} for share in shares()[1]] == before


def fails(course, student, mistake, more=""):
    hand_in(course, student, LayerNorm=wrong_answer("LayerNorm", mistake) + more)


def test_a_rule_gives_a_group_partial_credit_now_and_later_except_to_those_taken_out(course):
    for student, mistake in (("ann", EPS), ("bob", EPS), ("cy", VARIANCE), ("dee", EPS)):
        fails(course, student, mistake)
    grade(course)
    marker = Marker(course, question="LayerNorm").give("dee", points="0.5")
    assert {name: len(group.answers) for name, group in marker.groups().items()} == {EPS: 3, VARIANCE: 1}
    marker.rule(EPS, "2", "Close: look at eps.", but=["bob", "dee"])
    marker.rule(VARIANCE, "1", later="")
    for student, mistake in (("bob", EPS), ("eve", EPS), ("fay", VARIANCE)):
        fails(course, student, mistake, "\n# Again.")
    grade(course)
    marks = {student: stored(course, student, CODE)[0] for student in ("ann", "bob", "cy", "dee", "eve", "fay")}
    assert marks == {"ann": 2, "bob": None, "cy": 1, "dee": 0.5, "eve": 2, "fay": None}
    assert points(course, "eve") == 4 and "Close: look at eps." in feedback(course, "eve") and not doubts(course)
    marker.rule(EPS, "2.5", "Very close.", but=["bob", "dee"])
    assert stored(course, "eve", CODE)[:2] == (2.5, "Very close.")
    marker.ask("remove_rule", mistake=EPS, version=marker.groups()[EPS].version)
    assert [stored(course, student, CODE)[0] for student in ("ann", "dee", "eve")] == [None, 0.5, None]


def test_a_rules_mark_follows_a_new_hand_in_or_is_in_doubt(course):
    for student in ("same", "fixed", "other"):
        fails(course, student, EPS)
    grade(course)
    Marker(course, question="LayerNorm").rule(EPS, "2")
    fails(course, "same", EPS, "\n# Again.")
    hand_in(course, "fixed", LayerNorm=solution_cell("LayerNorm"))
    fails(course, "other", VARIANCE)
    grade(course)
    assert (points(course, "same"), points(course, "fixed"), kinds(course)) == (4, 5, [("mark", "other")])
    set_policy(course, "[points]\nLayerNorm = 6")
    batch(course).regrade([NORM])
    assert points(course, "same") == 6


@pytest.mark.parametrize(
    "action, sent, cause",
    [
        ("mark", {"seen": {"../../course": ""}}, "no hand-in"),
        ("mark", {"seen": ["ann"]}, "wrong seen"),
        ("mark", {"items": ["gone"]}, "removed that item"),
        ("mark", {"lesson": "../x"}, "no lesson"),
        ("more", {"student": "../submitted/ann"}, "no hand-in"),
        ("undo", {"question": "softmax"}, "no question"),
        ("settle", {"way": "help"}, "Fill in"),
        ("settle", {"way": "accept", "doubts": ["--undo"]}, "no open doubt with the id --undo"),
    ],
)
def test_a_wrong_request_is_refused_in_words(course, action, sent, cause):
    answered(course, ann="One.")
    with pytest.raises(Refused, match=cause):
        Marker(course).ask(action, **sent)


def test_a_mark_needs_its_markers_name(course):
    answered(course, ann="One.")
    with pytest.raises(Refused, match="who gave it"):
        Marker(course, " ").give("ann", "1")
