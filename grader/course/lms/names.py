"""What the name of a file or folder in an LMS's download says about a hand-in."""

import math
import os
import re
import statistics
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from grader.course.lms.times import read_time

CANVAS, MOODLE, BLACKBOARD, BRIGHTSPACE = "Canvas", "Moodle", "Blackboard", "Brightspace"
_MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_(?P<kind>file|onlinetext)(_.*)?")
BLACKBOARD_NAME = re.compile(r"(?P<name>.+_.+?)_attempt_(?P<when>\d{4}(-\d\d){5})(?P<rest>_.+|\.txt)")
_BRIGHTSPACE = re.compile(
    r"(?P<id>\d+)-\d+ - (?P<name>.+?)\s*- (?P<day>\d{4}-\d\d-\d\d|[^-]{0,30}?\d{4}),?\s"
    r"(?P<hour>\d\d?)[:_.]?(?P<minute>\d\d)(?P<half>\s?[AaPp]\.?[Mm]\.?)?(\s*-.+|\.zip)?"
)
_CANVAS_ANONYMOUS = re.compile(r"(?P<late>LATE_)?anon_(?P<id>[^_]+)_((?P<order>\d{3,18})_)?(?P<rest>.+)")
_NO_FILE = {"link.html": "link", "text.html": "text"}
_CANVAS_NO_FILE = re.compile(r"(?P<name>.*?)_(?P<late>LATE_|late_)?(?P<id>\d+)_(?P<rest>(link|text)\.html)")


@dataclass(frozen=True)
class LmsName:
    lms: str
    # The student's or the group's.
    name: str
    id: str = ""
    # A number that grows with the time of the upload; 0 if unknown.
    order: int = 0
    # In ISO form, without a zone.
    time: str = ""
    late: bool = False
    # "link", "text" or "receipt", if it is not a file that the student uploaded.
    instead: str = ""


def read_names(
    names: Sequence[str], lessons: Collection[str], usernames: Mapping[str, str] | None = None
) -> dict[str, LmsName]:
    """Read the names that lie side by side in one folder. `usernames` are those in Blackboard's receipts."""
    found = {name: read for name in names if (read := _moodle(name) or _brightspace(name))}
    found |= _blackboard(names, usernames or {})
    # Students' own folders beside a download's files say nothing about those files.
    for are_files in (True, False):
        alike = [name for name in names if name not in found and bool(re.search(r"\.\w{1,6}$", name)) == are_files]
        found |= _canvas(alike, lessons)
    return found


def is_anonymous(name: str) -> bool:
    """Say whether this is Moodle's word for any student, in anonymous marking."""
    return bool(re.fullmatch(r"participante?|teilnehmer.{0,3}|参加者|deelnemer|partecipante", name, re.IGNORECASE))


def _moodle(name: str) -> LmsName | None:
    match = _MOODLE.fullmatch(name)
    return match and LmsName(MOODLE, match["name"], match["id"], instead="text" * (match["kind"] != "file"))


def _brightspace(name: str) -> LmsName | None:
    if not (match := _BRIGHTSPACE.fullmatch(name)):
        return None
    time = read_time(f"{match['day']} {match['hour']}:{match['minute']}{match['half'] or ''}")
    return LmsName(BRIGHTSPACE, match["name"], match["id"], *_order_and_time(time))


def _order_and_time(time: datetime | None) -> tuple[int, str]:
    return (int(f"{time:%Y%m%d%H%M%S}"), time.isoformat()) if time else (0, "")


def _blackboard(names: Sequence[str], usernames: Mapping[str, str]) -> dict[str, LmsName]:
    matches = list(filter(None, map(BLACKBOARD_NAME.fullmatch, names)))
    # In "<assignment>_<username>", either may hold underscores.
    start = os.path.commonprefix([match["name"] for match in matches]).rfind("_") + 1
    found = {}
    for match in matches:
        stated, time = usernames.get(match["name"]), None
        user = stated if stated and match["name"].endswith(f"_{stated}") else match["name"][start:]
        with suppress(ValueError):
            time = datetime.strptime(match["when"], "%Y-%m-%d-%H-%M-%S")
        instead = "receipt" * (match["rest"] == ".txt")
        found[match.string] = LmsName(BLACKBOARD, user, "", *_order_and_time(time), instead=instead)
    return found


def _canvas(names: Sequence[str], lessons: Collection[str]) -> dict[str, LmsName]:
    """A student's own name for a file can look like Canvas's, so the whole folder decides."""
    readings = {name: found for name in names if (found := _canvas_readings(name, lessons))}
    sure = [found[0] for found in readings.values() if len(found) == 1 and found[0].order]
    usual = (_size([each.id for each in sure]), _size([str(each.order) for each in sure])) if sure else None
    chosen = {name: min(found, key=lambda each: _strangeness(each, usual)) for name, found in readings.items()}
    uploads = {(each.id, each.order) for each in chosen.values() if each.order}
    # Each upload has a number of its own. One that students share is a year, or the course's.
    numbered = 2 * len({order for _, order in uploads}) > len(uploads) or not uploads
    work = [name for name in names if name in chosen or not re.search(r"\.(csv|xlsx?|txt|md|pdf)$", name)]
    if numbered and 2 * len(chosen) >= len(work):
        return chosen
    return {name: each for name, each in chosen.items() if "LATE_" in name and each.late}


def _canvas_readings(name: str, lessons: Collection[str]) -> list[LmsName]:
    """Return each way to read "<name>[_LATE]_<user>_<upload>_<file>". The name and the file may hold numbers."""
    if match := _CANVAS_ANONYMOUS.fullmatch(name):
        late, instead = bool(match["late"]), _NO_FILE.get(match["rest"], "")
        return [LmsName(CANVAS, "anon", match["id"], int(match["order"] or 0), late=late, instead=instead)]
    parts, found = name.split("_")[:40], []
    for place in range(1, len(parts) - 2):
        user, upload, rest = parts[place], parts[place + 1], "_".join(parts[place + 1 :]).lower()
        if not all(re.fullmatch(r"[1-9][0-9]{0,17}", number) for number in (user, upload)):
            continue
        if rest.startswith(tuple(lessons)) or len(upload) < 3 <= len(user):
            continue
        late = place > 1 and parts[place - 1] in ("LATE", "late")
        found.append(LmsName(CANVAS, "_".join(parts[: place - late]), user, int(upload), late=late))
    if match := _CANVAS_NO_FILE.fullmatch(name):
        return [LmsName(CANVAS, match["name"], match["id"], late=bool(match["late"]), instead=_NO_FILE[match["rest"]])]
    return [each for each in found if each.late][:1] or found


def _size(numbers: Sequence[str]) -> float:
    return statistics.median(math.log10(int(number) + 1) if number.isdecimal() else 0 for number in numbers)


def _strangeness(reading: LmsName, usual: tuple[float, float] | None) -> float:
    if usual is None:
        # A short number, such as the 3 of "team_3", more likely ends the name.
        return len(reading.id) < 3
    return abs(_size([reading.id]) - usual[0]) / 2 + abs(_size([str(reading.order)]) - usual[1])
