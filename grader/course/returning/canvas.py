"""The files for Canvas's "Re-Upload Submissions". Each is named like the student's own, so it keeps its kind."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from grader.course.lms.names import CANVAS
from grader.course.returning.notebook import notebook_with_feedback
from grader.course.returning.outbox import Letter, Outbox
from grader.course.returning.slots import Route, Slot, letter_for_slot, routes
from grader.course.store.arrival import Arrival
from grader.course.store.records import Record
from grader.errors import GraderError


def canvas_files(outbox: Outbox) -> Iterator[tuple[str, bytes]]:
    # Where a group's members are graded one by one, the download has the group's upload once for each of them.
    sharing: dict[int, list[Record]] = defaultdict(list)
    for record in outbox.results.by_lesson[outbox.lesson]:
        if record.arrival.lms == CANVAS and record.arrival.order and outbox.results.stated.get(record.key, True):
            sharing[record.arrival.order].append(record)
    by_upload: dict[int, list[tuple[Record, Slot]]] = defaultdict(list)
    for route in routes(outbox, CANVAS):
        if route.slot:
            by_upload[route.slot.upload.order].append((route.record, _as_canvas_shows_it(route, route.slot)))
        if route.misses_somebody:
            outbox.leave_all_out(route.record, route.others, route.why)
    for order, own in by_upload.items():
        (record, slot), copies = own[0], sharing.get(own[0][0].arrival.order, [])
        if len(own) > 1 or len(copies) > 1:
            slot = Slot(slot.upload, [person for _, each in own for person in each.people], is_a_groups=True)
        try:
            if not order:
                raise GraderError("Canvas takes feedback only for an uploaded file, and not for a link or typed text")
            if len(copies) > len(own) or any(_marks(other) != _marks(record) for other, _ in own):
                raise GraderError("Canvas shows it to the whole group, and another member's is different or held back")
            name = _name(slot.upload)
            yield name, _content(outbox, letter_for_slot(outbox, record, slot), slot.upload, name)
        except GraderError as error:
            for record, slot in own:
                outbox.leave_all_out(record, slot.people, str(error).rstrip("."))


def _as_canvas_shows_it(route: Route, slot: Slot) -> Slot:
    """In a group assignment, every member sees the comment, whoever's name the file has."""
    return replace(slot, is_private=False) if route.others else slot


def _marks(record: Record) -> object:
    return record.penalty, [(score.points, score.comment) for score in record.scores]


def _name(upload: Arrival) -> str:
    ids = f"{upload.lms_id}_{upload.order}_"
    given = next((part for part in upload.file.split("/") if ids in part), f"student_{ids}")
    start, _, own = given.partition(ids)
    # Canvas takes the first two numbers for the ids, and skips a file whose last word begins with "link".
    if any(word.isdecimal() for word in start.split("_")):
        start = f"group-{start.replace('_', '-')}".rstrip("-") + "_"
    return start + ids + re.sub(r"(^|_)(?=link[^_]*$)", r"\1-", own)


def _content(outbox: Outbox, letter: Letter, upload: Arrival, name: str) -> bytes:
    kind = name.rpartition(".")[2].lower()
    if kind == "zip":
        with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{outbox.lesson}-feedback.ipynb", notebook_with_feedback(outbox.results.course, letter))
        return data.getvalue()
    record = letter.record
    is_unread = bool(record.failure) or bool(record.later and record.later.arrival.order == upload.order)
    if is_unread and kind in ("html", "htm"):
        return outbox.page(letter)
    if is_unread and kind != "ipynb":
        raise GraderError(f"Canvas would name the feedback like {name}, and it would not open")
    return notebook_with_feedback(outbox.results.course, letter)
