"""What every export shares: each person's grade for a lesson, or the reason why there is none."""

from collections import Counter
from collections.abc import Iterator, Sequence

from grader.course.lms.matching import match
from grader.course.lms.roster import Person, Roster
from grader.course.notes import doubt
from grader.course.register import Register
from grader.course.standings import Standing
from grader.errors import GraderError


class Grades:
    def __init__(self, register: Register, roster: Roster | None, lessons: Sequence[str], partial: bool) -> None:
        """With `partial`, a total counts though a written answer in it is not marked yet."""
        self.register, self.lessons, self._partial = register, lessons, partial
        handed_in = [standing.key for standing in register.standings if standing.record.lesson in lessons]
        stated = register.course.policy.students
        self.matching = match(handed_in, roster.people, stated) if roster else register.matching
        self._standings = register.by_person(self.matching)

    def standing(self, person: Person, lesson: str) -> Standing | None:
        return self._standings.get((person, lesson))

    def why_none(self, person: Person, lesson: str) -> str:
        standing = self.standing(person, lesson)
        if standing is None:
            return "two hand-ins" if (person, lesson) in self.matching.contested else "absent"
        if standing.total is None:
            return standing.scores[0].status
        return "not marked yet" if standing.unmarked and not self._partial else ""

    def points(self, person: Person, lesson: str, out_of: float | None = None) -> float | None:
        """Return the grade, scaled to the LMS's maximum if one is given."""
        standing = self.standing(person, lesson)
        if standing is None or standing.total is None or self.why_none(person, lesson):
            return None
        return round(standing.total * (out_of / standing.max_points if out_of and standing.max_points else 1), 2)

    def max_points(self, lesson: str) -> float:
        return max((s.max_points for s in self.register.standings if s.record.lesson == lesson), default=0)

    def only_lesson(self, why: str) -> str:
        if len(self.lessons) != 1:
            raise GraderError(f"{why}: choose one of {', '.join(self.lessons)} with --lessons.")
        return self.lessons[0]

    def notes(self) -> Iterator[str]:
        """Yield what was exported, and what was left out."""
        for lesson in self.lessons:
            counts = Counter(self.why_none(person, lesson) for person in self.matching.people)
            left = ", ".join(f"{count} {why}" for why, count in counts.items() if why)
            yield f"{lesson}: {counts['']} graded" + (f"; no grade for {left}." if left else ".")
        yield from (doubt(f"{who} {problem}.") for who, problem in self.matching.problems())


def number(cell: str) -> float | None:
    """Read an LMS's maximum, which has at most a decimal mark."""
    whole, _, fraction = cell.replace(",", ".").partition(".")
    return float(f"{whole}.{fraction}") if whole.isdecimal() and (fraction.isdecimal() or not fraction) else None
