"""The files for Brightspace's "Add Feedback Files", which knows each by the start of its downloaded name."""

import re
from collections.abc import Iterator

from grader.course.lms.names import BRIGHTSPACE
from grader.course.returning.outbox import Outbox
from grader.course.returning.slots import letter_for_slot, routes
from grader.course.store.arrival import Arrival


def brightspace_files(outbox: Outbox) -> Iterator[tuple[str, bytes]]:
    for route in routes(outbox, BRIGHTSPACE):
        if slot := route.slot:
            yield _name(slot.upload, outbox.lesson), outbox.page(letter_for_slot(outbox, route.record, slot))
        if route.misses_somebody:
            outbox.leave_all_out(route.record, route.others, route.why)


def _name(upload: Arrival, lesson: str) -> str:
    parts = upload.file.split("/")
    given = next(part for part in parts if re.match(rf"{upload.lms_id}-\d+ - ", part))
    if given != parts[-1] and not given.lower().endswith(".zip"):
        return f"{given}/{lesson}-feedback.html"
    return re.sub(r"\.\w+$", "", given) + f" - {lesson}-feedback.html"
