"""Who sees a file that is put back where a hand-in came from. That need not be who gets its grade."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from grader.course.lms.names import CANVAS, MOODLE, is_anonymous
from grader.course.reports.timestamps import arrivals_of
from grader.course.returning.outbox import Letter, Outbox
from grader.course.roster.people import Person, plain
from grader.course.store.arrival import Arrival
from grader.course.store.records import Record


@dataclass(frozen=True)
class Slot:
    """A student's or a group's place in an LMS's assignment."""

    upload: Arrival
    # Those who get the grade and see this place.
    people: list[Person]
    is_a_groups: bool = False
    # Whether it is certain that one student alone sees it.
    is_private: bool = False


@dataclass(frozen=True)
class Route:
    record: Record
    slot: Slot | None
    # Those who get the grade but do not see the slot, and why.
    others: list[Person]
    why: str

    @property
    def misses_somebody(self) -> bool:
        return bool(self.others or not self.slot)


def routes(outbox: Outbox, lms: str) -> Iterator[Route]:
    for record in outbox.ready:
        upload, people = _latest_upload(record, lms), outbox.people_of(record)
        slot = _slot(outbox, record, upload) if upload else None
        others = [person for person in people if not slot or person not in slot.people]
        if slot:
            why = f"{lms} has their group's hand-in under {record.student} alone"
        elif upload:
            why = f"it came in as {record.student}, and that place in {lms} may be somebody else's"
        else:
            why = f"{record.arrival.file} did not come from {lms}"
        # All who see it may be excused.
        yield Route(record, None if people and others == people else slot, others, why)


def _latest_upload(record: Record, lms: str) -> Arrival | None:
    """Canvas takes feedback only for a file of the latest attempt, even if an earlier one counts."""
    uploads = [arrival for arrival in arrivals_of(record) if arrival.lms == lms]
    if not uploads:
        return None
    latest = max(uploads, key=lambda arrival: (arrival.order, arrival.seen))
    counting = record.arrival.again or record.arrival
    # Files of one download of Canvas's belong to one attempt.
    return counting if counting.lms == lms and counting.seen == latest.seen else latest


def _slot(outbox: Outbox, record: Record, upload: Arrival) -> Slot | None:
    members, named = outbox.matching.members.get(record.student, []), outbox.matching.directory.named(upload.lms_name)
    if record.key in outbox.results.stated:
        return _stated_slot(outbox, record, upload)
    if not (person := outbox.matching.person_of.get(record.student)):
        # It bears a group's name, or matches nobody. Either way, it goes back to whoever sent it.
        return Slot(upload, members, is_a_groups=bool(members))
    is_their_own = person in named or not outbox.results.is_listed(record.lesson)
    return Slot(upload, [person], is_private=is_their_own or (upload.lms == MOODLE and bool(person.participant)))


def _stated_slot(outbox: Outbox, record: Record, upload: Arrival) -> Slot | None:
    """The instructor has said whose the work is. Return the slot only if it is theirs too."""
    directory, name = outbox.matching.directory, upload.lms_name
    named, members = directory.named(name), outbox.matching.members.get(record.student, [])
    senders = named or outbox.known_as(record.student)
    if not named and (group := directory.groups.get(plain(name.partition(" - ")[0]))):
        return Slot(upload, group, is_a_groups=True) if set(group) <= set(members) else None
    is_hidden = is_anonymous(name) or (upload.lms, name) == (CANVAS, "anon")
    if len(members) > 1 and not (named or is_hidden) and outbox.results.is_listed(outbox.lesson):
        # Canvas's name for a group's file has one member's id.
        sender = directory.with_id(upload.lms_id, "canvas") if upload.lms == CANVAS else []
        return Slot(upload, members, is_a_groups=True) if set(sender) <= set(members) else None
    for person in members:
        number = {MOODLE: person.participant, CANVAS: "" if is_hidden else person.canvas_id}.get(upload.lms)
        if number == upload.lms_id if number else person in senders or (is_hidden and len(members) == 1):
            return Slot(upload, [person], is_private=person in senders or upload.lms == MOODLE)
    return None


def letter_for_slot(outbox: Outbox, record: Record, slot: Slot) -> Letter:
    """One member's adjustment stays out of what the others may see."""
    if slot.is_private:
        return outbox.letter_for(slot.people[0])
    added = {person: outbox.results.credited[person, record.lesson].adjustment for person in slot.people}
    is_for_all = slot.is_a_groups and len(added) > 1 and len(set(added.values())) == 1
    for person in (person for person, points in added.items() if points and not is_for_all):
        outbox.remark(f"The adjustment for {person} is not in their feedback, since a whole group may see that file.")
    shown = replace(record, adjustment=added[slot.people[0]] if is_for_all else 0)
    if slot.is_a_groups:
        return outbox.letter(", ".join(person.name for person in slot.people), replace(shown, through=record.student))
    return outbox.letter(slot.people[0].name if slot.people else record.student, shown)
