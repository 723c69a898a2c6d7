"""Feedback for no LMS in particular: a folder for each student, with a page for each lesson."""

from collections import Counter
from collections.abc import Iterator

from grader.course.intake.students import as_folder_name
from grader.course.returning.outbox import Letter, Outbox


def folder_files(outbox: Outbox) -> Iterator[tuple[str, bytes]]:
    used: Counter[str] = Counter()
    for name, letter in _letters(outbox):
        # Windows and macOS would unpack "ann" over "Ann".
        used[key := name.casefold()] += 1
        folder = as_folder_name(name if used[key] == 1 else f"{name} [{used[key]}]")
        yield f"{folder}/{outbox.lesson}.html", outbox.page(letter)


def _letters(outbox: Outbox) -> Iterator[tuple[str, Letter]]:
    namesakes = Counter(person.name.casefold() for person in outbox.matching.directory.people)
    for record in outbox.ready:
        for person in (people := outbox.people_of(record)):
            yield person.name if namesakes[person.name.casefold()] == 1 else str(person), outbox.letter_for(person)
        if not people:
            yield f"{record.student} (not matched)", outbox.letter(record.student, record)
