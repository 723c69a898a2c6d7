"""The one setting that moves checks and experiments between the CPU and a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from grader.errors import GraderError
from grader.language import _

if TYPE_CHECKING:
    import torch

_in_use: ContextVar[str | None] = ContextVar("device", default=None)


def get_device(choice: str | None = None) -> "torch.device":
    """Return the device named by `choice`, else by GRADER_DEVICE: auto (the default), cpu, cuda or mps."""
    import torch

    return torch.device(device_name(choice))


def device_name(choice: str | None = None) -> str:
    """Return "cpu", "cuda" or "mps". Torch is loaded only to look for a GPU."""
    if in_use := _in_use.get():
        return in_use
    name = (choice or os.environ.get("GRADER_DEVICE") or "auto").strip().lower()
    if name == "auto":
        return next(filter(_is_present, ("cuda", "mps")), "cpu")
    if name not in ("cpu", "cuda", "mps"):
        raise GraderError(_("Unknown device {name!r}: choose auto, cpu, cuda or mps.").format(name=name))
    if name != "cpu" and not _is_present(name):
        raise GraderError(
            _("The device {name!r} was asked for, but PyTorch finds none here: choose cpu or auto.").format(name=name)
        )
    return name


@contextmanager
def using_device(name: str) -> Iterator[None]:
    """While an answer is checked on a device, that is the only one that it finds."""
    token = _in_use.set(name)
    try:
        yield
    finally:
        _in_use.reset(token)


def _is_present(gpu: str) -> bool:
    import torch

    return torch.cuda.is_available() if gpu == "cuda" else torch.backends.mps.is_available()
