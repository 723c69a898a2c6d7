"""The two small files that nbgrader's exchange puts beside each notebook that it collects."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

TIMESTAMP, SECRET = "timestamp.txt", "submission_secret.txt"
# nbgrader reads this form and never writes it, so a time that was put there for Formgrader is not taken for an arrival.
_OUR_FORM, _OURS = "%Y%m%dT%H%M%S.%fZ", re.compile(r"\d{8}T\d{6}\.\d{6}Z")


def read_receipt(path: Path) -> str:
    with suppress(OSError, ValueError), path.open(encoding="utf-8") as file:
        return file.read(1000)
    return ""


def our_stamp(utc: datetime) -> str:
    return utc.strftime(_OUR_FORM)


def is_ours(stamp: str) -> bool:
    return bool(_OURS.fullmatch(stamp))


def collected_at(stamp: str) -> str:
    """Return the exchange's time in ISO form, or nothing."""
    with suppress(ValueError):
        time = datetime.fromisoformat(stamp.strip().removesuffix(" UTC"))
        if 1970 < time.year < 3000 and not is_ours(stamp):
            return time.replace(tzinfo=time.tzinfo or UTC).isoformat()
    return ""
