"""Feedback for nbgrader's exchange, where a student finds it by the secret of their own submission."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from grader.course.reports.timestamps import arrivals_of
from grader.course.returning.outbox import Letter, Outbox
from grader.course.store.receipts import SECRET, read_receipt
from grader.course.store.records import Record


@dataclass(frozen=True)
class Release:
    secret: str
    # The names, without ".ipynb", that the student's notebook may have in that submission.
    notebooks: set[str]
    page: bytes


def letter_for_sender(outbox: Outbox, record: Record) -> Letter | None:
    """Return what the account that handed this in may see, if anything."""
    if record.key in outbox.results.stated:
        senders = outbox.matching.directory.called(record.student) or outbox.known_as(record.student)
    elif person := outbox.matching.person_of.get(record.student):
        senders = [person]
    else:
        return outbox.letter(record.student, record)
    return outbox.letter_for(senders[0]) if len(senders) == 1 and senders[0] in outbox.people_of(record) else None


def releases(outbox: Outbox) -> Iterator[Release]:
    for record in outbox.ready:
        people, letter = outbox.people_of(record), letter_for_sender(outbox, record)
        collected = sorted((each for each in arrivals_of(record) if each.secret), key=lambda each: each.time)
        # An earlier grader did not note the secret.
        beside = outbox.results.course.notebook_path("submitted", *record.key).with_name(SECRET)
        if not (secret := collected[-1].secret if collected else read_receipt(beside)):
            outbox.leave_all_out(record, people, f"{record.arrival.file} did not come through the exchange")
            continue
        if letter:
            names = {record.lesson, *(PurePosixPath(each.file).stem for each in collected[-1:] or [record.arrival])}
            yield Release(secret, names, outbox.page(letter))
        others = [person for person in people if outbox.letter_for(person) != letter]
        if others or not letter:
            outbox.leave_all_out(record, others, f"only {record.student}, who submitted it, could fetch the feedback")
