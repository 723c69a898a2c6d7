"""Lining text up in columns, where a Japanese character takes two."""

from rich.cells import cell_len as width

__all__ = ["pad", "width"]


def pad(text: str, columns: int, right: bool = False) -> str:
    """Fill `text` up to `columns` with spaces. With `right`, they go in front."""
    spaces = " " * (columns - width(text))
    return spaces + text if right else text + spaces
