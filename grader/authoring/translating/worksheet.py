"""The plain text that a translator reads and writes in place of the catalogues.

`@12 text` starts message 12, which runs to the next line that starts with `@` and a digit or a colon.
`@: text` is a hint. The first line, `@@ part stamp`, ties the numbers to one state of the English.
"""

import difflib
import hashlib
import re

from grader.authoring.translating.message import PROSE, Message
from grader.authoring.translating.po_file import PoFile
from grader.authoring.translating.translations import Translations
from grader.authoring.translating.validate import mismatch
from grader.errors import GraderError

KEEP = "="


class Worksheet:
    def __init__(self, translations: Translations, part: str) -> None:
        self._translations, self._part = translations, part
        entries = [(po, message) for po in translations.of(part) for message in po.messages]
        self._entries = dict(enumerate(entries, 1))
        stamp = hashlib.sha256(repr([(m.kind, m.english) for _, m in entries]).encode()).hexdigest()[:6]
        self.header = f"@@ {part} {stamp}"
        if part in translations.lessons:
            self._borrow_headings(translations.cells(part))

    def _borrow_headings(self, cells: PoFile) -> None:
        """Take "Summary", "Hint 1" and the like from the lessons that have them already."""
        headings = [m for m in cells.pending() if m.kind == PROSE and m.english.startswith(("#", "<"))]
        for path in sorted(cells.path.parent.glob("*.po")) if headings else ():
            other = PoFile.read(path, cells.language, []).translations
            cells.translations = {m: other[m] for m in headings if m in other} | cells.translations

    def pending(self) -> list[int]:
        return [number for number, (po, message) in self._entries.items() if po.problem(message)]

    def text(self, everything: bool = False) -> str:
        """Return the messages that need work. With `everything`, all of them, each with its translation."""
        lines, last_hint = [self.header], ""
        for number in self._entries if everything else self.pending():
            po, message = self._entries[number]
            hint = message.hint or message.kind
            lines += [f"@: {hint}"] if hint != last_hint else []
            lines += [f"@{number} {message.english.strip()}", *_history(po, message)]
            last_hint = hint
        return "\n".join(lines)

    def take(self, text: str) -> list[str]:
        """Put the translations that fit into the catalogues, and say why the others do not."""
        header, _, body = text.replace("\r\n", "\n").strip().partition("\n")
        if header.strip() != self.header:
            raise GraderError(
                f"The first line is {header[:60]!r}, not {self.header!r}. If the English has changed, so have the "
                f"numbers: run `untranslated {self._part}` again."
            )
        problems, seen = [], set()
        for digits, given in re.findall(r"^@(\d+)(.*?)(?=^@[\d:]|\Z)", body, re.MULTILINE | re.DOTALL):
            problem = "is given twice" if int(digits) in seen else self._take_one(int(digits), given.strip(" \t\n"))
            problems += [f"@{digits} {problem}"] if problem else []
            seen.add(int(digits))
        return problems

    def _take_one(self, number: int, given: str) -> str:
        if number not in self._entries:
            return "is the number of no message"
        po, message = self._entries[number]
        english = message.english.strip()
        if not given or given == english:
            return f"is not translated: write {KEEP} to keep the English"
        # Spaces and line breaks around a message are layout, and a worksheet does not show them.
        translation = message.english if given == KEEP else message.english.replace(english, given)
        if not (problem := mismatch(message, translation)):
            po.translations[message] = translation
        return problem


def _history(po: PoFile, message: Message) -> list[str]:
    if message in po.translations:
        notes = {"now": po.translations[message], "which": po.problem(message)}
    else:
        former = {old.english: po.translations[old] for old in po.unused() if old.kind == message.kind}
        close = difflib.get_close_matches(message.english, former, n=1, cutoff=0.5)
        notes = {"was": close[0], "then": former[close[0]]} if close else {}
    return [f"@: {label}: {text.strip()}" for label, text in notes.items() if text]
