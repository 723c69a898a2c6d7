"""What the tests of doubts share: a class on files, and the instructor's commands on it."""

import json
import re

from grader.authoring.samples import save
from grader.course import commands, doubt_commands
from grader.course.exports.export import export
from grader.course.store.folder import Course
from tests.support import NORM, batch, solved, table

FILE = f"{NORM}.ipynb"
LATE_POLICY = f'time_zone = "UTC"\n[due]\n{NORM} = "2024-03-13 12:00"\n[late]\npercent_per_day = 10\n'
MOODLE = "Identifier,Full name,Status,Group,Grade,Maximum grade,Last modified (submission),Last modified (grade),"
MOODLE += "Feedback comments"


def set_policy(course, text):
    (course / "policy.toml").write_text(text, encoding="utf-8")


def download(course, files, folder="in", **options):
    """Grade these files: a list of names of solved notebooks, or names with their notebooks or text."""
    for name, content in files.items() if isinstance(files, dict) else ((name, solved()) for name in files):
        path = save(content, course.parent / folder / name)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
    return batch(course).grade(course.parent / folder, **options)


def doubts(course):
    return json.loads((course / "doubts.json").read_bytes())


def kinds(course):
    return sorted((doubt["kind"], doubt["student"]) for doubt in doubts(course))


def settle(course, *names, **how):
    doubt_commands.settle(list(names), course, by="Prof. Ito", **how)


def give_roster(course, text, **options):
    (path := course.parent / "given.csv").write_text(text, encoding="utf-8")
    commands.roster(path, course, **options)


def exported(course, form="table", source=None, **options):
    """Return the rows and the notes of an export, which starts from the text `source`."""
    if source:
        (course.parent / "lms.csv").write_text(source, encoding="utf-8")
    notes = export(Course(course), course.parent / "out.csv", form, (), source and course.parent / "lms.csv", **options)
    return table(course.parent / "out.csv"), "\n".join(notes)


def totals(course, **options):
    return {row["student"]: row["total"] for row in exported(course, **options)[0]}


def canvas(*students, possible="7.00"):
    """Each student is a name, an id and, if they have one, a grade."""
    rows = [f'"{name}",{number},,,A,"{"".join(grade)}"' for name, number, *grade in students]
    heading = f'Student,ID,SIS User ID,SIS Login ID,Section,{NORM} (77)\n    Points Possible,,,,,"{possible}"'
    return "\n".join([heading, *rows])


def in_canvas(course, gradebook, **options):
    rows, notes = exported(course, "canvas", gradebook, **options)
    return {row["ID"]: row[f"{NORM} (77)"] for row in rows[1:]}, notes


def moodle_row(number, name, time="-", status="Submitted", group=""):
    return f'Participant {number},{name},{status},{group},,7.00,"{time}",-,'


def in_moodle(course, *rows, **options):
    found, notes = exported(course, "moodle", "\n".join([MOODLE, *rows]), **options)
    return {int(re.sub(r"\D", "", row["Identifier"])): row["Grade"] for row in found}, notes
