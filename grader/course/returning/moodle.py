"""The files for Moodle's "Upload multiple feedback files in a zip"."""

import re
from collections import Counter
from collections.abc import Iterator

from grader.course.intake.students import as_folder_name
from grader.course.lms.names import MOODLE, is_anonymous
from grader.course.returning.outbox import Letter, Outbox
from grader.course.returning.slots import letter_for_slot, routes
from grader.course.roster.directory import shares_a_word
from grader.course.roster.people import plain
from grader.course.store.arrival import Arrival


def moodle_files(outbox: Outbox) -> Iterator[tuple[str, bytes]]:
    uploads = [record.arrival for record in outbox.results.by_lesson[outbox.lesson] if record.arrival.lms == MOODLE]
    # Before version 4.1, Moodle ends a folder's name with an underscore, and wants it back.
    end = "_" * any(re.search("_assignsubmission_[a-z]+_", upload.file) for upload in uploads)
    letters = list(_letters(outbox, _numbers_are_participants(outbox, uploads)))
    claims = Counter(number for _, number, _ in letters)
    for name, number, letter in letters:
        if claims[number] > 1:
            outbox.leave_out(letter.name, f"another hand-in has the same number in Moodle, {number}")
        else:
            # Moodle takes what follows the first underscore for the number.
            folder = f"{as_folder_name(name).replace('_', ' ')}_{number}_assignsubmission_file{end}"
            yield f"{folder}/{outbox.lesson}-feedback.html", outbox.page(letter)


def _letters(outbox: Outbox, by_participant: bool) -> Iterator[tuple[str, str, Letter]]:
    has_worksheet = any(person.participant for person in outbox.matching.directory.people)
    advice = "" if has_worksheet else "; give Moodle's worksheet with `grader roster FILE --lessons N`"
    for route in routes(outbox, MOODLE):
        if slot := route.slot:
            yield slot.upload.lms_name, slot.upload.lms_id, letter_for_slot(outbox, route.record, slot)
        elif not route.others:
            outbox.leave_out(route.record.student, route.why)
        for person in route.others:
            if by_participant and person.participant:
                yield person.name, person.participant, outbox.letter_for(person)
            else:
                outbox.leave_out(person, route.why + advice)


def _numbers_are_participants(outbox: Outbox, uploads: list[Arrival]) -> bool:
    """In a group assignment, Moodle would take a participant's number for that of a group."""
    directory = outbox.matching.directory
    if not uploads:
        return not any(row.participant and row.group for person in directory.people for row in person.as_listed)
    if any(plain(upload.lms_name) in directory.groups for upload in uploads):
        return False
    return any(
        is_anonymous(upload.lms_name) or shares_a_word(upload.lms_name, person)
        for upload in uploads
        for person in directory.with_id(upload.lms_id, "participant")
    )
