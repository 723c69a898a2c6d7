"""Both kinds of error of `grader similar`, on honest answers with planted copies, and how its time grows.

All answers are model-written and model-labelled. See docs/measurements.md.
"""

import ast
import itertools
import random
import re
import tempfile
import textwrap
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from grader.authoring.independent import SETS, independent_answers
from grader.catalogue.worked import worked_solutions
from grader.course.reports.class_results import ClassResults
from grader.course.similarity.findings import find_similar
from grader.course.similarity.page import similarity_page
from grader.course.store.arrival import Arrival
from grader.course.store.folder import Course
from grader.course.store.records import Record, Score

HONEST = Path(__file__).with_name("honest_answers")
# A student's answers, by exercise or written question.
Work = dict[str, str]
Disguise = Callable[[str, random.Random], str]
_GAP = re.compile(r"( +)# .*\n +raise NotImplementedError\(\)")
_PIECE = re.compile(r"[A-Za-z]+|[一-鿿]+|[ァ-ー]+")


def is_code(text: str) -> bool:
    return bool(re.search(r"(?m)^(def|class) ", text))


def as_it_is(text: str, _: random.Random) -> str:
    return text


def reworded(one_in: int) -> Disguise:
    def reword(text: str, rng: random.Random) -> str:
        def other(word: re.Match[str]) -> str:
            letters = "abcdefghijklmnop" if word[0].isascii() else "山川田森海空石花"
            return "".join(rng.choices(letters, k=len(word[0]))) if rng.randrange(one_in) == 0 else word[0]

        return _PIECE.sub(other, text)

    return reword


def renamed(code: str, rng: random.Random) -> str:
    """Give every local variable a new name. Comments and layout stay."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:
        return code
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    new = {name: f"var{rng.randrange(10**6)}" for name in sorted(own)}
    lines = [line.encode() for line in code.split("\n")]
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id in own]
    for use in sorted(uses, key=lambda use: -use.col_offset):
        line = lines[use.lineno - 1]
        lines[use.lineno - 1] = line[: use.col_offset] + new[use.id].encode() + line[use.end_col_offset :]
    return b"\n".join(lines).decode()


def reformatted(code: str, _: random.Random) -> str:
    """This drops the comments too."""
    try:
        return ast.unparse(ast.parse(code))
    except SyntaxError:
        return code


def rebuilt(code: str, rng: random.Random) -> str:
    """Rename, reformat, drop the comments, swap statements, and add dead ones and a docstring."""
    try:
        tree = ast.parse(renamed(code, rng))
    except SyntaxError:
        return code
    for body in (node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        one, other = rng.randrange(len(body)), rng.randrange(len(body))
        body[one], body[other] = body[other], body[one]
        body.insert(rng.randrange(len(body)), ast.parse(f"unused = {rng.random()} * abs({rng.random()}) + 1").body[0])
        body.insert(0, ast.Expr(ast.Constant(reworded(1)("Some words of my own here.", rng))))
    return ast.unparse(tree)


# How code and prose are changed.
DISGUISES: dict[str, tuple[Disguise, Disguise]] = {
    "as it is": (as_it_is, as_it_is),
    "renamed; 1 word in 10": (renamed, reworded(10)),
    "rebuilt; 1 word in 5": (rebuilt, reworded(5)),
}
# Which answers are copied.
SCOPES: dict[str, Callable[[Work], list[str]]] = {
    "everything": list,
    "code": lambda work: [name for name in work if is_code(work[name])],
    "prose": lambda work: [name for name in work if not is_code(work[name])],
    "one exercise": lambda work: [max(work, key=lambda name: is_code(work[name]) * len(work[name]))],
}


def copied(work: Work, scope: str, disguise: str, rng: random.Random) -> Work:
    of_code, of_prose = DISGUISES[disguise]
    return {name: (of_code if is_code(work[name]) else of_prose)(work[name], rng) for name in SCOPES[scope](work)}


class Bench:
    def __init__(self, course: Course) -> None:
        self.course, self.rng = course, random.Random(0)
        self.homes = {name: lesson.name for lesson in course.catalogue.lessons.values() for name in lesson.names}

    def honest(self, part: str) -> list[Work]:
        students = tomllib.loads((HONEST / f"{part}.toml").read_text(encoding="utf-8"))["student"]
        return [
            {
                name: self._filled(name, text, it.get("language", "en"))
                for name, text in it.items()
                if name in self.homes
            }
            for it in students
        ]

    def _filled(self, name: str, text: str, language: str) -> str:
        assignment, bodies = self.course.assignments[self.homes[name]], iter(text.split("\n---\n"))
        if name in assignment.written:
            return text
        stub = assignment.current(language).cell(name).source
        code = _GAP.sub(lambda gap: textwrap.indent(next(bodies), gap[1]), stub)
        assert next(bodies, None) is None, f"The stub of {name} has too few gaps."
        return code

    def from_variants(self, part: str) -> list[Work]:
        """Deal out the checker's test answers, each at most once. One that is an edit of another is left out."""
        students: list[Work] = [{} for _ in range(5)]
        for lesson in list(self.course.catalogue.lessons.values())[part == "held" :: 2]:
            for name in lesson.outline.exercises:
                every = ((folder, it) for folder in SETS for it in independent_answers(lesson, name, folder))
                codes = list(dict.fromkeys(it.code for folder, it in every if it.right or folder != SETS[0]))
                self.rng.shuffle(codes)
                for student, code in zip(students, codes, strict=False):
                    student[name] = code
        return students

    def results(self, students: list[Work]) -> ClassResults:
        records = []
        for number, work in enumerate(students):
            for lesson in sorted({self.homes[name] for name in work}):
                scores = [
                    Score(name, "passed", code=text) if is_code(text) else Score(name, "manual", "", text, written=True)
                    for name, text in work.items()
                    if self.homes[name] == lesson
                ]
                records.append(Record(str(number), lesson, Arrival(""), scores))
        return ClassResults(self.course, records, None)

    def compare(self, students: list[Work]) -> tuple[list[set[int]], set[int]]:
        """Return the numbers of the students in each finding, and of those who pasted."""
        found = find_similar(self.results(students))
        alike = [{int(author.name) for author in finding.authors} for finding in found.alike]
        return alike, {int(finding.authors[0].name) for finding in found.pasted}

    def by_lesson(self, students: list[Work]) -> Iterator[list[Work]]:
        for lesson in sorted({self.homes[name] for work in students for name in work}):
            yield [{name: text for name, text in work.items() if self.homes[name] == lesson} for work in students]

    def false_alarms(self, students: list[Work]) -> None:
        alike, pasted = self.compare(students)
        pairs, answers = list(itertools.combinations(students, 2)), sum(map(len, students))
        print(f"{len(students)} honest students, {answers} answers, {len(pairs)} pairs")
        print(f"  listed as alike: {sum(map(len, alike))} students; as pasted: {len(pasted)}")
        print(f"  each pair as a class of two: {sum(any(self.compare(list(pair))) for pair in pairs)} with a finding")

    def planted_pairs(self, students: list[Work]) -> None:
        """In each lesson, each student in turn is copied by the next, who keeps their other answers."""
        bystanders = 0
        for scope in (scope for scope in SCOPES if SCOPES[scope](students[0])):
            counts = []
            for disguise in DISGUISES:
                found = []
                for own in self.by_lesson(students):
                    for source in (number for number in range(len(own)) if own[number]):
                        copier, planted = (source + 1) % len(own), list(own)
                        planted[copier] = own[copier] | copied(own[source], scope, disguise, self.rng)
                        alike, _ = self.compare(planted)
                        found.append(any({source, copier} <= finding for finding in alike))
                        bystanders += len(set().union(*alike) - {source, copier})
                counts.append(f"{disguise}: {sum(found)}/{len(found)}")
            print(f"  copies found, {scope:<13} {' | '.join(counts)}")
        print(f"  honest students listed in all those runs: {bystanders}")

    def planted_rings(self, students: list[Work]) -> None:
        for size in (3, 8, 20):
            whole = []
            for own in self.by_lesson(students):
                for source, work in enumerate(own):
                    disguises = itertools.islice(itertools.cycle(DISGUISES), size - 1)
                    copies = [copied(work, "everything", disguise, self.rng) for disguise in disguises]
                    ring = {source, *range(len(own), len(own) + size - 1)}
                    alike, _ = self.compare([*own, *copies])
                    whole.append((ring in alike, max((len(ring & finding) for finding in alike), default=0)))
            exact, members = map(sum, zip(*whole, strict=True))
            print(f"  rings of {size}: {exact}/{len(whole)} listed exactly; {members}/{size * len(whole)} members")

    def pasted_solutions(self) -> None:
        """Each lesson's solution in each language, as the only hand-in."""
        lessons = self.course.catalogue.lessons.values()
        solutions = [worked_solutions(lesson, language) for lesson in lessons for language in ("en", "ja")]
        # A student would leave out the heading and the rubric.
        works = [
            {
                name: it.code or re.sub(r"^.{1,25}?(\*\*|</strong>)|(?s:\n\n\*\*.*)", "", it.text)
                for name, it in each.items()
            }
            for each in solutions
        ]
        for scope in ("everything", "code", "prose"):
            found = {
                disguise: sum(bool(self.compare([copied(work, scope, disguise, self.rng)])[1]) for work in works)
                for disguise in DISGUISES
            }
            print(f"pasted, {scope:<11}", " | ".join(f"{how}: {count}/{len(works)}" for how, count in found.items()))

    def short_answers_alike(self, students: list[Work], size: int = 300) -> None:
        """These are not independent: many share each text, as they do where an exercise has few natural answers."""
        lengths = {name: sorted(work[name].count("\n") for work in students) for name in SCOPES["code"](students[0])}
        short = [name for name, lines in lengths.items() if lines[len(lines) // 2] < 8]
        weights = [1 / rank for rank in range(1, len(students) + 1)]
        drawn = [
            {name: reformatted(self.rng.choices(students, weights)[0][name], self.rng) for name in short}
            for _ in range(size)
        ]
        alike, pasted = self.compare(drawn)
        listed = f"{sum(map(len, alike))} listed as alike, {len(pasted)} as pasted"
        print(f"  {size} students who draw {len(short)} short answers from those, without comments: {listed}")

    def growth(self) -> None:
        """Every answer is another disguise of an honest one, so that there is more to report than in a real class."""
        pools, first = [self.honest("open"), self.honest("held")], 0.0
        names = [(name, pool) for pool in pools for name in pool[0]]
        for size in (300, 600, 1200):
            students = [{name: self.rng.choice(pool)[name] for name, pool in names} for _ in range(size)]
            students = [
                {name: (renamed if is_code(text) else reworded(3))(text, self.rng) for name, text in work.items()}
                for work in students
            ]
            results, start = self.results(students), time.process_time()
            similarity_page(results)
            seconds = time.process_time() - start
            first = first or seconds
            print(f"{size} students, 3 lessons: {seconds:.1f} s of one core, {seconds / first:.2f} times that of 300")


def main(
    part: Annotated[str, typer.Option(help='"open", on which the weights were set, or "held".')] = "held",
    errors: Annotated[bool, typer.Option(help="Count both kinds of error.")] = True,
    growth: Annotated[bool, typer.Option(help="Time classes of 300, 600 and 1,200.")] = True,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Course(Path(folder)))
        if errors:
            bench.false_alarms(students := bench.honest(part))
            bench.short_answers_alike(students)
            bench.planted_pairs(students)
            bench.planted_rings(students)
            print("From solutions/variants, code only, every other lesson:")
            bench.false_alarms(students := bench.from_variants(part))
            bench.planted_pairs(students)
            bench.pasted_solutions()
        if growth:
            bench.growth()


if __name__ == "__main__":
    typer.run(main)
