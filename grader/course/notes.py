"""Notes for the instructor. Those that ask for a look, and not only inform, begin with a mark."""

_MARK = "check: "


def doubt(note: str) -> str:
    return _MARK + note


def is_doubt(note: str) -> bool:
    return note.startswith(_MARK)


def without_mark(note: str) -> str:
    return note.removeprefix(_MARK)
