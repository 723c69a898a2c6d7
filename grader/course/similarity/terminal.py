"""The findings as lines for the terminal."""

from collections.abc import Iterator, Sequence

from grader.course.similarity.findings import Finding, Similarity
from grader.course.similarity.reasons import counted, exhibits_of, notes, strength

_MOST_FINDINGS, _MOST_ANSWERS = 20, 3


def lines_of(found: Similarity) -> Iterator[str]:
    yield from notes(found)
    if found.compared:
        yield from _section(found.alike, "Unusually alike:", "No students' answers are unusually alike.")
    if len(found.without_solution) < len(found.compared):
        yield from _section(found.pasted, "Like our solution:", "No answers look pasted from our solution.")
    if found.alike or found.pasted:
        yield from ("", "This is evidence to read, not proof. No grade was changed.")


def _section(findings: Sequence[Finding], heading: str, if_none: str) -> Iterator[str]:
    yield from ("", heading if findings else if_none)
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        names, closest = [author.name for author in finding.authors], finding.pairs[0]
        who = " and ".join(names) if len(names) < 3 else f"{len(names)} students: {'; '.join(names)}"
        yield f"{number:>2}. {who} ({strength(finding)})"
        if len(names) > 2:
            yield f"    The closest two are {' and '.join(author.name for author in closest.authors)}:"
        exhibits = exhibits_of(closest)
        for exhibit in exhibits[:_MOST_ANSWERS]:
            yield f"    {exhibit.lesson}, {exhibit.left.name}:"
            yield from (f"      {reason}" for reason in exhibit.reasons)
        if more := len(exhibits[_MOST_ANSWERS:]):
            yield f"    The page has {counted(more, 'more answer')}."
    if more := len(findings[_MOST_FINDINGS:]):
        yield f"The page lists {more} more."
