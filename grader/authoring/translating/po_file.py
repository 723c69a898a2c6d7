"""A gettext catalogue on disk, beside the messages that it should hold."""

import io
from dataclasses import dataclass
from pathlib import Path

from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import PoFileError, read_po, write_po

from grader.authoring.translating.message import Message
from grader.authoring.translating.validate import mismatch
from grader.errors import GraderError


@dataclass
class PoFile:
    path: Path
    language: str
    messages: list[Message]
    # May also hold translations of English that has since changed.
    translations: dict[Message, str]

    @classmethod
    def read(cls, path: Path, language: str, messages: list[Message]) -> "PoFile":
        if not path.is_file():
            return cls(path, language, messages, {})
        try:
            entries = read_po(io.BytesIO(path.read_bytes()), abort_invalid=True)
        except (PoFileError, ValueError) as error:
            raise GraderError(f"{path} is not a readable po: {error}") from error
        done = [entry for entry in entries if entry.id and entry.string and not entry.fuzzy]
        return cls(path, language, messages, {Message(e.context or "", str(e.id)): str(e.string) for e in done})

    def problem(self, message: Message) -> str:
        return mismatch(message, self.translations[message]) if message in self.translations else "has no translation"

    def pending(self) -> list[Message]:
        return [message for message in self.messages if self.problem(message)]

    def unused(self) -> list[Message]:
        wanted = set(self.messages)
        return [message for message in self.translations if message not in wanted]

    def translate(self, message: Message) -> str:
        return message.english if self.problem(message) else self.translations[message]

    def po(self) -> bytes:
        """Return the file. Unused translations stay in it until the rest is complete, as models for the new ones."""
        file = io.BytesIO()
        write_po(file, self._entries([*self.messages, *(self.unused() if self.pending() else [])]), width=0)
        return file.getvalue().rstrip() + b"\n"

    def mo(self) -> bytes:
        file = io.BytesIO()
        write_mo(file, self._entries([message for message in self.messages if not self.problem(message)]))
        return file.getvalue()

    def _entries(self, messages: list[Message]) -> Catalog:
        entries = _PlainCatalog(self.language, header_comment="# Model-written. See docs/translating.md.", fuzzy=False)
        for message in messages:
            entry = entries.add(message.english, self.translations.get(message, ""), context=message.kind or None)
            # Babel takes any % or brace for a format, and other tools would then refuse the file.
            entry.flags.clear()
        return entries


class _PlainCatalog(Catalog):
    """Has no header with a time or Babel's version, so that the same translations always give the same bytes."""

    @property  # type: ignore[misc]
    def mime_headers(self) -> list[tuple[str, str]]:
        return [
            ("Project-Id-Version", "transformer-workbook"),
            ("Language", str(self.locale_identifier)),
            ("MIME-Version", "1.0"),
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Content-Transfer-Encoding", "8bit"),
        ]
