"""A course folder: a real nbgrader course with one assignment per lesson, and the secret of its hidden cases."""

import hashlib
import json
import secrets
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from grader.catalogue import Catalogue
from grader.catalogue.fingerprint import fingerprint
from grader.course.store.assignment import Assignment
from grader.course.store.files import TEMPLATES, replacing, write_file
from grader.course.store.gradebook import Gradebook
from grader.course.store.history import digest_of
from grader.course.store.migration import from_format_1
from grader.course.store.own_lessons import catalogue_of
from grader.course.store.policy import Policy, read_policy
from grader.course.store.records import Record
from grader.errors import GraderError

FORMAT = 2
EXCHANGE = "exchange"
_CONFIG = '''"""nbgrader's settings for this course. Add your own at the end."""

from pathlib import Path

from grader.course.plugin import configure

c = get_config()  # noqa: F821
configure(c, Path(__file__).parent)
'''


def new_marker(secret: str = "") -> str:
    return json.dumps({"format": FORMAT, "secret": secret or secrets.token_hex(16)})


def aside_name(owner: str, lesson: str, digest: str) -> str:
    return f"replaced/{owner}/{lesson}-{digest[:8]}.ipynb"


class Course:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.scores = self.root / "scores.csv"
        self.handins = self.root / "handins.csv"
        self.report = self.root / "report.html"
        self.policy_file = self.root / "policy.toml"
        self.marker = self.root / "course.json"
        self.editions = self.root / "editions"
        self.database = self.root / "gradebook.db"
        self._lock = FileLock(self.root / ".lock")
        # Held for a moment, to replace one hand-in or to save marks. So marking goes on during a run, and no mark
        # lands on an answer that its marker has not seen.
        self.saving = FileLock(self.root / ".saving.lock")
        self._digests: dict[str, str] = {}

    @classmethod
    def existing(cls, root: Path) -> "Course":
        course = cls(root)
        if not course.marker.is_file():
            raise GraderError(f"{root} is not a course folder: `grader init` or `grader grade` makes one.")
        return course

    def notebook_path(self, step: str, student: str, lesson: str) -> Path:
        """Return where nbgrader keeps a notebook at a step. The steps "source" and "release" have no student."""
        return self.root / step / student / lesson / f"{lesson}.ipynb"

    def record_path(self, student: str, lesson: str) -> Path:
        return self.root / "results" / student / f"{lesson}.json"

    def record(self, student: str, lesson: str) -> Record | None:
        return Record.read(self.record_path(student, lesson))

    def feedback_path(self, student: str, lesson: str) -> Path:
        return self.root / "feedback" / student / f"{lesson}.html"

    def set_aside(self, owner: str, lesson: str, notebook: bytes) -> str:
        """Keep a notebook that does not count, or is about to be replaced, and return where."""
        write_file(self.root / (name := aside_name(owner, lesson, digest_of(notebook))), notebook)
        return name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the course's only writer, except for marks. The system lifts the lock of a process that is killed."""
        if self.root.exists() and not self.root.is_dir():
            raise GraderError(f"{self.root} is a file, and the course needs a folder.")
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            print(f"Waiting for another run on {self.root} to end...", file=sys.stderr)
            self._lock.acquire()
            # That run may have built a lesson.
            self.forget_lessons()
        try:
            yield
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        finally:
            self._lock.release()

    @contextmanager
    def opened(self) -> Iterator[Gradebook]:
        """Lock the course, create what it lacks, and yield its gradebook."""
        with self.locked():
            self._create_missing()
            with closing(Gradebook(self.database)) as gradebook:
                yield gradebook

    @contextmanager
    def reading(self) -> Iterator[Gradebook]:
        """Yield the gradebook of a course that is in use, without waiting for a run to end."""
        if not self.database.is_file():
            raise GraderError(f"{self.database} is missing. If the course is new, run `grader init`.")
        try:
            with closing(Gradebook(self.database)) as gradebook:
                yield gradebook
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    @contextmanager
    def marking(self) -> Iterator[Gradebook]:
        """Yield the gradebook to save marks in, all or none. A grading run may be under way."""
        with self.saving, self.reading() as gradebook, gradebook.transaction():
            yield gradebook

    def _unusable(self, error: sqlite3.Error) -> GraderError:
        return GraderError(f"The gradebook in {self.root} cannot be used: {error}.")

    def _create_missing(self) -> None:
        config = self.root / "nbgrader_config.py"
        if not self.marker.exists():
            if self.database.exists() or config.exists():
                raise GraderError(f"{self.root} is an nbgrader course without course.json: choose another folder.")
            self._write_marker(new_marker())
        # Read now, so that a later format or a bad policy stops the command before it changes anything.
        _ = self.secret, self.policy
        if not config.exists():
            write_file(config, _CONFIG)
        if not self.policy_file.exists():
            write_file(self.policy_file, (TEMPLATES / "policy.toml").read_bytes())

    def _write_marker(self, text: str) -> None:
        with replacing(self.marker) as draft:
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")

    @cached_property
    def secret(self) -> str:
        """Asking for it also brings a folder of an earlier format up to date."""
        try:
            marker = json.loads(self.marker.read_bytes())
            version, secret = int(marker["format"]), str(marker["secret"])
        except (ValueError, KeyError, TypeError) as error:
            raise GraderError(
                f"{self.marker} is damaged. It holds the secret of the hidden cases: restore it."
            ) from error
        if version > FORMAT:
            raise GraderError(f"{self.root} has format {version}, and this grader reads up to {FORMAT}: upgrade it.")
        if version < FORMAT:
            with self.locked():
                from_format_1(self.root)
                self._write_marker(new_marker(secret))
        return secret

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.root)

    def forget_lessons(self) -> None:
        """Make the next use read the lessons, and the policy that names them, afresh."""
        for name in ("catalogue", "_lacking", "policy", "assignments"):
            vars(self).pop(name, None)
        self._digests.clear()

    @cached_property
    def _lacking(self) -> list[str]:
        """The lessons that the course has had, and that this install cannot grade."""
        return sorted({path.parent.name for path in self.editions.glob("*/*.ipynb")} - set(self.catalogue.lessons))

    def why_lacking(self, lesson: str) -> str:
        return self.catalogue.left_out.get(lesson, "this install does not have it")

    @cached_property
    def policy(self) -> Policy:
        if self.marker.is_file():
            _ = self.secret
        lessons = self.catalogue.lessons
        scored = [name for lesson in lessons.values() for name in lesson.names]
        scored += [name for old in self._lacking for name in Assignment(old, None, {}, self.editions / old).points]
        return read_policy(self.policy_file, [*lessons, *self._lacking, *self.catalogue.left_out], scored)

    @cached_property
    def assignments(self) -> dict[str, Assignment]:
        lessons, points = self.catalogue.lessons, self.policy.points
        names = sorted([*lessons, *self._lacking])
        return {name: Assignment(name, lessons.get(name), points, self.editions / name) for name in names}

    def checks_digest(self, lesson: str) -> str:
        """Return a digest of the checks and the points of a lesson, as they are now."""
        if lesson not in self._digests:
            checks = fingerprint(self.catalogue, lesson) if lesson in self.catalogue.lessons else ""
            facts = f"{checks}{self.secret}{self.assignments[lesson].points}"
            self._digests[lesson] = hashlib.sha256(facts.encode()).hexdigest()
        return self._digests[lesson]

    def is_outdated(self, record: Record) -> bool:
        """Say whether a hand-in was graded by other checks, points or solutions than today's."""
        if record.lesson not in self.catalogue.lessons:
            return False
        changed = any(self.catalogue.code_digest(part) != code for part, code in record.parts.items())
        return changed or record.checks_digest != self.checks_digest(record.lesson)
