"""What the tests of marking share: a marker who asks the server for what the page would ask."""

from dataclasses import dataclass

from grader.course.marking import actions, pages
from grader.course.reports.publish import refresh
from grader.course.store.folder import Course
from tests.support import NORM, WRITTEN, grade, hand_in, nbgraders_gradebook


def answered(course, **texts):
    """Hand in and grade a written answer for each student."""
    for student, text in texts.items():
        hand_in(course, student, **{WRITTEN: text})
    grade(course)


def stored(course, student, cell=WRITTEN):
    """Return the points, the comment and the flag, as nbgrader itself reads them."""
    with nbgraders_gradebook(course) as gradebook:
        found = gradebook.find_grade(cell, NORM, NORM, student)
        comment = gradebook.find_comment(cell.removeprefix("check-"), NORM, NORM, student)
        return found.manual_score, comment.manual_comment, found.needs_manual_grade


def published(course):
    refresh(Course(course))
    return course


@dataclass
class Marker:
    course: object
    name: str = "Ito"
    question: str = WRITTEN

    def __post_init__(self):
        self.look()

    def ask(self, action, **sent):
        sent = {"lesson": NORM, "question": self.question} | sent
        request = actions.Request(Course(self.course), self.name, sent, actions.Presence())
        return (actions.READING | actions.WRITING)[action](request)

    def look(self):
        view = self.ask("question")
        self.rows, self.items = {row["student"]: row for row in view["rows"]}, {it["key"]: it for it in view["items"]}
        return self

    def give(self, students, keys="", points="", comment=""):
        seen = {student: self.rows[student]["version"] for student in students.split()}
        self.ask("mark", seen=seen, items=[self.items[key]["id"] for key in keys], points=points, comment=comment)
        return self.look()

    def edit(self, key, **changes):
        item = self.items.get(key, {"id": "", "version": "", "points": "", "words": ""})
        given = {"points": str(item["points"]), "words": item["words"]} | changes
        self.ask("save_item", item=item["id"], version=item["version"], **given)
        return self.look()

    def groups(self):
        found = pages.code(Course(self.course), {"lesson": NORM, "question": self.question})[1]["groups"]
        return {group.mistake: group for group in found}

    def rule(self, mistake, points, words="", later="on", but=()):
        group = self.groups()[mistake]
        seen = {answer.record.student: answer.version for answer in group.answers}
        given = {"points": points, "words": words, "later": later, "chosen": [s for s in seen if s not in but]}
        self.ask("save_rule", mistake=mistake, version=group.version, seen=seen, **given)
