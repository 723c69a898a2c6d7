"""A moment as an LMS writes it for people, such as "Dienstag, 16. März 2027, 14:00"."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from functools import cache

_LOCALES = ("en", "de", "fr", "es", "it", "pt", "nl", "ca", "sv", "da", "nb", "fi", "pl", "tr", "ru")
_CLOCK = re.compile(
    r"(?P<before>午前|午後|上午|下午|오전|오후)?\s*(?<![\d:])(?P<hour>\d\d?)\s?[:h]\s?(?P<minute>\d\d)(:(?P<second>\d\d))?"
    r"\s*((?P<half>[ap])\.?\s?m\b)?"
)
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})\s*[-/年년]\s*(?P<month>\d\d?)\s*[-/月월]\s*(?P<day>\d\d?)")
_SLASHED = re.compile(r"(\d\d?)/(\d\d?)/(\d{4})")
_DAY_FIRST = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})")


def read_time(text: str) -> datetime | None:
    """Return the moment, without a zone, or None unless the text gives all of it and can mean only one."""
    text = unicodedata.normalize("NFKC", text[:200]).casefold()
    if not (clock := _CLOCK.search(text)):
        return None
    hour = int(clock["hour"])
    if (half := clock["half"] or clock["before"]) and hour <= 12:
        hour = hour % 12 + 12 * (half in ("p", "午後", "下午", "오후"))
    date = _date(f"{text[: clock.start()]} {text[clock.end() :]}")
    with suppress(ValueError):
        if date and 1970 < date[0] < 3000:
            return datetime(*date, hour, int(clock["minute"]), int(clock["second"] or 0))
    return None


def _date(text: str) -> tuple[int, int, int] | None:
    if found := _YEAR_FIRST.search(text) or _DAY_FIRST.search(text):
        return int(found["year"]), int(found["month"]), int(found["day"])
    if found := _SLASHED.search(text):
        # Day and month could be either way round, unless one cannot be a month.
        month, day = sorted(map(int, found.groups()[:2]))
        return (int(found[3]), month, day) if day > 12 or day == month else None
    numbers, words = sorted(re.findall(r"\d+", text), key=len), set(re.findall(r"[^\W\d]+", text))
    # Full names first: Spanish "mar" may be a Tuesday.
    for width in ("wide", "abbreviated") if len(numbers) == 2 else ():
        for locale in _LOCALES:
            if months := {month for word, month in _months(locale, width).items() if word in words}:
                return (int(numbers[1]), months.pop(), int(numbers[0])) if len(months) == 1 else None
    return None


@cache
def _months(locale: str, width: str) -> dict[str, int]:
    from babel import Locale

    names = Locale(locale).months
    pairs = [pair for context in ("format", "stand-alone") for pair in names[context][width].items()]
    return {re.findall(r"[^\W\d]+", name.casefold())[-1]: month for month, name in pairs}
