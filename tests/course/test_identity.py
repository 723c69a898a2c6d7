"""Whose grade it is: ids, namesakes, groups and loose files."""

import shutil

import pytest

from grader.authoring.samples import save
from grader.errors import GraderError
from tests.course.classroom import (
    FILE,
    canvas,
    doubts,
    download,
    exported,
    give_roster,
    in_canvas,
    in_moodle,
    kinds,
    moodle_row,
    set_policy,
    settle,
    totals,
)
from tests.support import NORM, batch, points, solved, wrong_answer

WORSE = solved(LayerNorm=wrong_answer("LayerNorm"))
TEAMS = "Name,ID,Group\nAnn A,1,Red\nBob B,2,Red\nCy C,3,Red\nDi D,4,Blue\nEd E,5,Blue\nFlo F,6,\n"


def moodle(name, number):
    return f"{name}_{number}_assignsubmission_file/{FILE}"


def test_a_namesake_with_another_id_never_gets_the_grade(course):
    download(course, [f"liwei_111_9001_{FILE}", f"smithjane_101_9002_{FILE}"])
    gradebook = canvas(("Li, Wei", 222), ("Doe, Jane", 101))
    grades, notes = in_canvas(course, gradebook, anyway=True)
    assert grades == {"222": "", "101": "5"} and "its id 111 is not that of Li, Wei (222)" in notes
    assert kinds(course) == [("whose", "liwei_111")]
    settle(course, "whose", student=["222"])
    assert in_canvas(course, gradebook)[0]["222"] == "5"
    settle(course, "whose", undo=True)
    assert in_canvas(course, gradebook)[0]["222"] == ""


def test_an_inactive_student_is_settled_once_for_the_term(course):
    give_roster(course, canvas(("Doe, Jane", 101)))
    download(course, [f"gone_111_9001_{FILE}"])
    settle(course, "whose", nobody=True)
    download(course, {"gone_111_9900_x.ipynb": solved("00_start")}, "next")
    assert kinds(course) == []


@pytest.mark.parametrize(
    "roster, expected",
    [
        ("Name,ID\nWei Li,222", []),
        ("Name,ID\nWei Li,20270222", ["Wei Li"]),
        ("Name\nWei Li", ["Wei Li"]),
        ("Name,ID\nWei Li,222\nWei Li,111", ["Wei Li"]),
    ],
)
def test_a_rosters_ids_decide_only_where_they_could_be_canvass(course, roster, expected):
    give_roster(course, roster)
    download(course, [f"liwei_111_9001_{FILE}"])
    assert [row["student"] for row in exported(course)[0] if row["total"]] == expected
    assert len(doubts(course)) == (not expected)


def test_moodles_identifier_tells_namesakes_apart_across_downloads(course):
    download(course, [moodle("Kim Lee", 32)])
    rows = moodle_row(31, "Kim Lee"), moodle_row(32, "Kim Lee")
    assert in_moodle(course, *rows)[0] == {31: "", 32: "5.00"}
    download(course, {moodle("Kim Lee", 31): WORSE}, "late")
    download(course, {moodle("Kim Lee", 31): WORSE, moodle("Kim Lee", 32): solved()}, "all")
    assert in_moodle(course, *rows)[0] == {31: "2.00", 32: "5.00"} and not doubts(course)
    assert in_moodle(course, moodle_row(31, "Kim Lee"), moodle_row(33, "Kim Lee"))[0] == {31: "2.00", 33: ""}


def test_anonymous_marking(course):
    download(course, {moodle("Participant", 13): solved(), moodle("Participant", 14): WORSE})
    assert not doubts(course)
    sheet = "Identifier,Status,Grade,Maximum grade\n" + "".join(f"Participant {n},-,,7.00\n" for n in (12, 13, 14))
    assert [row["Grade"] for row in exported(course, "moodle", sheet)[0]] == ["", "5.00", "2.00"]


def test_last_weeks_worksheet_as_the_roster_matches_by_name(course):
    give_roster(course, "Identifier,Full name,Status,Grade,Maximum grade\nParticipant 5,Ann Lee,-,,7.00")
    download(course, [moodle("Ann Lee", 77)])
    assert totals(course) == {"Ann Lee": "5"}


def test_canvas_names_with_underscores_and_links(course):
    link = '<meta http-equiv="Refresh" content="0; url=https://example.org/a?b=1&amp;c=2">'
    download(course, {f"ed_poeuniedu_107_9005_{FILE}": solved(), "roerick_102_link.html": link})
    grades, notes = in_canvas(course, canvas(("ed_poe@uni.edu", 107), ("Roe, Rick", 102, "3")))
    assert grades == {"107": "5", "102": "3"}
    assert "Roe, Rick" in notes and "handed in a link, not a file (https://example.org/a?b=1&c=2)" in notes


def test_canvas_groups_get_the_grade_and_the_feedback(course):
    download(course, {f"teamli_222_9002_{FILE}": solved(), f"team_3_104_9003_{FILE}": WORSE})
    people = ("Li, Wei", 222), ("Ray, Bo", 223), ("Poe, Ed", 104), ("Fox, Di", 105), ("Solo, Al", 106)
    assert not any(in_canvas(course, canvas(*people))[0].values())
    assert kinds(course) == [("group", "team_3_104"), ("group", "teamli_222")]
    teams = zip(people, ["Team Li", "Team Li", "Team 3", "Team 3", ""], strict=True)
    rows = [f'"{name}",{number},,,A,{team}' for (name, number), team in teams]
    give_roster(course, "\n".join(["name,canvas_user_id,user_id,login_id,sections,group_name", *rows]), lessons="7")
    assert in_canvas(course, canvas(*people))[0] == {"222": "5", "223": "5", "104": "2", "105": "2", "106": ""}
    assert not doubts(course) and points(course, "Ray, Bo") == 5
    assert "group" in (course / "feedback" / "Fox, Di" / f"{NORM}.html").read_text(encoding="utf-8")


def test_a_moodle_group_is_not_the_participant_with_its_number(course):
    download(course, [moodle("Team A", 5)])
    rows = [moodle_row(n, f"Student {n}", group=group) for n, group in ((3, "Team A"), (4, "Team A"), (5, "Team B"))]
    assert in_moodle(course, *rows)[0] == {3: "5.00", 4: "5.00", 5: ""}


def test_a_rosters_groups_share_a_hand_in_and_one_members_mark_can_differ(course):
    give_roster(course, TEAMS)
    set_policy(course, f'[adjustments]\n"Bob B" = {{ {NORM} = -1.5 }}\n"Di D" = {{ {NORM} = 40 }}')
    download(course, [f"Ann A/{FILE}", f"Di D/{FILE}"])
    assert totals(course) == {"Ann A": "5", "Bob B": "3.5", "Cy C": "5", "Di D": "7", "Ed E": "5", "Flo F": ""}
    assert points(course, "Bob B") == 3.5
    assert "−1.5" in (course / "feedback" / "Bob B" / f"{NORM}.html").read_text(encoding="utf-8")
    set_policy(course, f"[groups]\n{NORM} = false")
    assert [name for name, total in totals(course).items() if total] == ["Ann A", "Di D"]
    assert not list(course.glob("feedback/Bob B/*"))


def test_two_hand_ins_of_one_group_wait_for_a_choice(course):
    give_roster(course, TEAMS)
    download(course, {f"Ann A/{FILE}": solved(), f"Bob B/{FILE}": WORSE})
    assert not any(totals(course).values()) and kinds(course) == [("group", "Ann A"), ("group", "Bob B")]
    settle(course, doubts(course)[1]["id"], nobody=True)
    assert list(totals(course).values())[:3] == ["5"] * 3


def test_work_that_most_hand_in_alone_is_not_shared(course):
    give_roster(course, TEAMS)
    download(course, [f"{name}/{FILE}" for name in ("Ann A", "Bob B", "Di D", "Ed E")])
    assert totals(course)["Cy C"] == "" and not doubts(course)


def test_a_flat_folder_in_a_zip(course):
    for name in (FILE, f"{NORM}(1).ipynb", f"Jane Doe - {FILE}"):
        save(solved(), course.parent / "in" / "HW 7" / name)
    archive = course.parent / "all.zip"
    shutil.make_archive(archive.with_suffix(""), "zip", course.parent / "in")
    for _ in range(2):
        batch(course).grade(archive)
        assert [doubt["kind"] for doubt in doubts(course)] == ["whose", "whose"]
    assert [name for name, total in totals(course).items() if total] == ["Jane Doe"]
    with pytest.raises(GraderError, match="one hand-in at a time"):
        settle(course, "whose", student=["Bo Ray"])
    first, second = doubts(course)
    settle(course, first["id"], student=["Bo Ray"])
    settle(course, second["id"], student=["jane doe"])
    assert totals(course) == {"Bo Ray": "5", "Jane Doe": ""}
    with pytest.raises(GraderError, match="is settled with --student or --nobody"):
        settle(course, "whose", accept=True)


@pytest.mark.parametrize("file", ["Cy_20232.ipynb", f"Alex - {FILE}"])
def test_a_mistyped_id_or_a_first_name_gives_nobody_the_grade(course, file):
    people = "Cy Fox,20235,", "Wei Li,20232,", "Alex Kim,20233,alex@example.edu", "Alex Ray,20234,"
    give_roster(course, "\n".join(["Name,ID,Email", *people]))
    download(course, [file])
    assert not any(totals(course).values()) and len(doubts(course)[0]["choices"]) == 2


def test_a_worksheet_with_other_names_under_the_same_numbers_is_not_filled_in(course):
    download(course, [moodle("Bo Kim", 2)])
    assert in_moodle(course, moodle_row(2, "Di Orr"))[0] == {2: ""}


def test_a_decision_on_a_loose_file_does_not_cover_another_of_that_name(course):
    give_roster(course, "Name\nJane Doe")
    download(course, {"mywork.ipynb": WORSE})
    settle(course, "whose", student=["Jane Doe"])
    download(course, ["mywork.ipynb"], "next")
    assert totals(course) == {"Jane Doe": ""} and kinds(course) == [("whose", "mywork")]


def test_groups_are_not_guessed_against_the_evidence(course):
    download(course, [moodle("Al Ray", 1)])
    rows = moodle_row(1, "Al Ray", group="Tutorial 1"), moodle_row(2, "Cy Fox", group="Tutorial 1")
    assert in_moodle(course, *rows)[0] == {1: "5.00", 2: ""}


def test_a_shared_grade_is_in_doubt_where_other_groups_work_alone(course):
    give_roster(course, TEAMS)
    download(course, {f"Ann A/{FILE}": solved(), f"Di D/{FILE}": solved(), f"Ed E/{FILE}": WORSE})
    assert kinds(course) == [("group", "Ann A")] and totals(course)["Bob B"] == ""


def test_canvas_groups_with_free_names_are_noticed(course):
    download(course, [f"thetransformers_101_9001_{FILE}", f"softmaxers_103_9002_{FILE}"])
    assert not any(in_canvas(course, canvas(("Ray, Al", 101), ("Kim, Bo", 102), ("Fox, Cy", 103)))[0].values())
    settle(course, doubts(course)[1]["id"], student=["101", "Bo Kim"])
    assert in_canvas(course, canvas(("Ray, Al", 101), ("Kim, Bo", 102)))[0] == {"101": "5", "102": "5"}


def test_a_brightspace_groups_later_upload_counts_whoever_sent_it(course):
    give_roster(course, TEAMS)
    name = "71-55 - Red - {} - Mar {}, 2024 926 PM/" + FILE
    download(course, {name.format("Ann A", 11): WORSE, name.format("Bob B", 12): solved()})
    assert list(totals(course).values())[:4] == ["5", "5", "5", ""] and not doubts(course)
