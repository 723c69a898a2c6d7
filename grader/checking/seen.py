"""Which solutions a student looked at before their own answer passed. It is for their eyes alone, and never graded."""

from contextlib import suppress
from pathlib import Path

_FILE = ".solutions-seen"


def seen_in(folder: Path) -> set[str]:
    try:
        return set((folder / _FILE).read_text(encoding="utf-8-sig", errors="replace").split())
    except OSError:
        return set()


def note_seen(folder: Path, name: str) -> None:
    # A folder that cannot be written to is no reason to withhold a solution.
    with suppress(OSError):
        if name not in seen_in(folder):
            with (folder / _FILE).open("a", encoding="utf-8") as file:
                file.write(f"\n{name}")
