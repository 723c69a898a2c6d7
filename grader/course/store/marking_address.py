"""Where the marking page of a course is, while it runs, so that the report can link to it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from grader.course.store.files import write_file

_ADDRESS, _LOCK = ".marking-address", ".marking.lock"


@contextmanager
def announced(root: Path, address: str) -> Iterator[None]:
    """The lock shows that the server is alive. A second server for the course leaves the address to the first."""
    lock = FileLock(root / _LOCK)
    with suppress(Timeout):
        lock.acquire(timeout=1)
        write_file(root / _ADDRESS, address)
    try:
        yield
    finally:
        if lock.is_locked:
            (root / _ADDRESS).unlink(missing_ok=True)
            lock.release()


def marking_address(root: Path) -> str:
    with suppress(FileNotFoundError):
        address = (root / _ADDRESS).read_text(encoding="utf-8")
        try:
            with FileLock(root / _LOCK, timeout=0):
                return ""
        except Timeout:
            return address
    return ""
