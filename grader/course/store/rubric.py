"""What a marker can give for one question: the items of a written question's rubric, or a rule for each mistake."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from grader.course.store.assignment import Assignment
from grader.course.store.edition import current_editions
from grader.language import ENGLISH, LANGUAGES, N_, _, speaking

COMPLETE, NOTHING = "complete", "nothing"
_WHOLE = {
    COMPLETE: N_("The answer is complete."),
    NOTHING: N_("The answer does not make the points that were asked for."),
}
# "- 0.5 points: words", with the unit in any language. An indented one is given instead of the one above it.
_BULLET = re.compile(
    r"^(?P<indent> *)[-*] +(?P<points>\d{1,4}(?:[.,]\d{1,4})?) ?[^\s:：]{0,12} ?[:：] *"
    r"(?P<words>\S.*(?:\n +(?![-*] )\S.*)*)\n?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Item:
    id: str
    points: float
    # Markdown, which each student who gets the item reads.
    words: str
    # The lesson's own words in other languages. They are dropped when a marker changes the words.
    translations: dict[str, str] = field(default_factory=dict)
    # The item for which this one is partial credit.
    instead_of: str = ""
    # For a rule: the mistake that it is for, whether later hand-ins get it too, and who made it.
    mistake: str = ""
    later: bool = False
    by: str = ""

    def clashes_with(self, other: "Item") -> bool:
        if self.id == other.id:
            return False
        pairs = ((self, other), (other, self))
        says_it_all = any(one.id in _WHOLE and (two.id in _WHOLE or two.points > 0) for one, two in pairs)
        return says_it_all or (self.instead_of or self.id) == (other.instead_of or other.id)

    def line(self, language: str) -> str:
        words = self.translations.get(language, self.words)
        return words if self.mistake else f"- {'+' * (self.points > 0)}{f'{self.points:g}'.replace('-', '−')}: {words}"


@dataclass(frozen=True)
class Rubric:
    worth: float
    items: list[Item] = field(default_factory=list)

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Rubric":
        return cls(stored["worth"], [Item(**item) for item in stored["items"]])

    def find(self, item: str) -> Item | None:
        return next((each for each in self.items if each.id == item), None)

    def rule_for(self, mistake: str) -> Item | None:
        return next((item for item in self.items if item.mistake == mistake != ""), None)

    def chosen(self, ids: Collection[str]) -> list[Item]:
        return [item for item in self.items if item.id in ids]

    def total(self, ids: Collection[str]) -> float:
        return round(max(0, min(sum(item.points for item in self.chosen(ids)), self.worth)), 4)

    def lines(self, ids: Collection[str], language: str) -> str:
        return "\n".join(item.line(language) for item in self.chosen(ids))

    def keys(self) -> dict[str, Item]:
        """Return the items by their numbers: 0 for no points, and the rest in order."""
        others = (item for item in self.items if item.id != NOTHING)
        nothing = self.find(NOTHING)
        return {str(number): item for number, item in enumerate(others, 1)} | ({"0": nothing} if nothing else {})

    def with_item(self, new: Item) -> "Rubric":
        items = [new if item.id == new.id else item for item in self.items]
        return replace(self, items=items if self.find(new.id) else [*items, new])

    def without(self, item: str) -> "Rubric":
        return replace(self, items=[each for each in self.items if each.id != item])

    def out_of(self, worth: float) -> "Rubric":
        """Return it for a question whose points the policy has changed."""
        factor = worth / self.worth if self.worth else 1
        return Rubric(worth, [replace(item, points=round(item.points * factor, 4)) for item in self.items])


def starting_rubric(assignment: Assignment, question: str) -> Rubric:
    """Return the rubric that a lesson ships, in the lesson's own points. An exercise starts with no rule."""
    if question not in assignment.written:
        return Rubric(assignment.points.get(question, 0))
    editions = current_editions(assignment.lesson, solved=True) if assignment.lesson else {}
    listed = {code: read_items(it.cell(question).source) for code, it in editions.items() if question in it.roles}
    main = listed.get(ENGLISH) or next(iter(listed.values()), [])
    alike = {code: items for code, items in listed.items() if _shape(items) == _shape(main)}
    items = [replace(it, translations={c: own[n].words for c, own in alike.items()}) for n, it in enumerate(main)]
    worth = float(assignment.current().roles[question]["points"])
    return Rubric(worth, [_whole(COMPLETE, worth), *items, _whole(NOTHING, 0)])


def read_items(model_answer: str) -> list[Item]:
    items: list[Item] = []
    above = ""
    for number, found in enumerate(_BULLET.finditer(model_answer), 1):
        points, words = float(found["points"].replace(",", ".")), " ".join(found["words"].split())
        words = words[0].upper() + words[1:]
        items.append(Item(f"item-{number}", points, words, instead_of=above if found["indent"] else ""))
        above = above if found["indent"] and above else items[-1].id
    return items


def without_items(model_answer: str) -> str:
    """Return the model answer with any advice for the marker, for a page that shows the items by themselves."""
    return re.sub(r"\n+(\*\*|<strong>)[^\n]{1,30}(\*\*|</strong>)\s*\Z", "", _BULLET.sub("", model_answer))


def _shape(items: Sequence[Item]) -> list[tuple[float, str]]:
    return [(item.points, item.instead_of) for item in items]


def _whole(item: str, points: float) -> Item:
    words = {}
    for language in LANGUAGES:
        with speaking(language):
            words[language] = _(_WHOLE[item])
    return Item(item, points, words[ENGLISH], words)
