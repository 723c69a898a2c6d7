"""How a hand-in came in, and what about it asks for a person's look."""

from dataclasses import dataclass, field, replace
from typing import Any

# Format 1 kept such notes as sentences. These words tell their kinds.
_KINDS_OF_SENTENCES = {
    "different attempt": "file",
    "passed before": "fell",
    "came later": "unreadable",
    "mark for the old text": "mark",
    "earlier handout": "handout",
    "package": "package",
}


@dataclass(frozen=True)
class Concern:
    """The cause of a doubt, noted while reading or grading a file."""

    kind: str
    says: str
    # The exercise, or the digest of the other file, that it is about.
    about: str = ""

    @classmethod
    def of_sentence(cls, note: str) -> "Concern":
        kind = next((kind for words, kind in _KINDS_OF_SENTENCES.items() if words in note), "code")
        return cls(kind, note.removeprefix("check: "))


@dataclass(frozen=True)
class Arrival:
    """It stays the same when the file is graded or downloaded again."""

    file: str
    # In ISO form; without a zone, in the course's. Empty if unknown.
    time: str = ""
    # Whether the LMS calls it late.
    late: bool = False
    # The LMS that named the file, with its name and its id for the student or group.
    lms: str = ""
    lms_name: str = ""
    lms_id: str = ""
    # A number that grows with the time of the upload; 0 if unknown.
    order: int = 0
    # Whether nothing in its path names a student.
    nameless: bool = False
    # The folder or zip that it was in, when the grader first saw it, and whether the lesson had hand-ins by then.
    source: str = ""
    seen: str = ""
    follows: bool = False
    concerns: list[Concern] = field(default_factory=list)
    # From nbgrader's exchange: what the student fetches the feedback by.
    secret: str = field(default="", repr=False)
    # The latest upload of the very same file. It changes no grade, but the feedback must go there.
    again: "Arrival | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Arrival":
        concerns = [Concern(**concern) for concern in stored.get("concerns", [])]
        # Namesakes are found afresh in each run.
        concerns += [Concern.of_sentence(note) for note in stored.get("doubts", []) if "the same name" not in note]
        facts = {name: value for name, value in stored.items() if name not in ("doubts", "concerns", "again")}
        return cls(**facts, concerns=concerns, again=cls.of(stored["again"]) if stored.get("again") else None)

    def repeated_as(self, now: "Arrival") -> "Arrival":
        """Return this arrival, given that the same file has now come as `now`."""
        last = self.again or self
        if now.lms:
            is_new = now.lms != last.lms or (now.order, now.lms_id) != (last.order, last.lms_id)
            is_new &= now.lms != last.lms or now.order >= last.order
        else:
            is_new = now.secret not in ("", self.secret, last.secret) or now.time not in ("", self.time, last.time)
        return replace(self, again=replace(now, concerns=[])) if is_new else self


@dataclass(frozen=True)
class Ungraded:
    """A file that came after the one that counts, and could not be graded."""

    # "unreadable", or "error" if the grader failed.
    status: str
    cause: str
    arrival: Arrival
    digest: str = ""
