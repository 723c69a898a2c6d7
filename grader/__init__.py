"""The Transformer Workbook's grader. The names below are what a notebook uses."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grader.devices import get_device
    from grader.in_notebook import CheckFailed, borrow, check, progress, ready, solution, stub, submit
    from grader.language import use_language
    from grader.lessons.claims import expect, seed

__all__ = [
    "CheckFailed",
    "borrow",
    "check",
    "expect",
    "get_device",
    "progress",
    "ready",
    "seed",
    "solution",
    "stub",
    "submit",
    "use_language",
]

_HOMES = {"get_device": "devices", "use_language": "language", "expect": "lessons.claims", "seed": "lessons.claims"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `grader --help` does not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'grader' has no attribute {name!r}")
    return getattr(import_module(f"grader.{_HOMES.get(name, 'in_notebook')}"), name)
