"""Seeds for experiments, and the claims that a lesson makes about their outcome."""

import json
import os
import random
import sys
from functools import cache
from pathlib import Path
from types import FrameType

import numpy as np
import torch

from grader.catalogue.loader import installed
from grader.checking.observe.conditions import OBSERVING
from grader.language import LANGUAGES, _, current_language
from grader.workspace import lessons_in


def seed(value: int = 0) -> None:
    """Seed Python, NumPy and PyTorch. GRADER_SEED is added, so that a lesson can be tried with other seeds."""
    value += 1000 * int(os.environ.get("GRADER_SEED") or 0)
    random.seed(value)
    np.random.seed(value)
    torch.manual_seed(value)


def expect(holds: object = True, claim: str = "", *, sealed: str = "") -> None:
    """State what the text says about an experiment. If it fails, a student gets a note, and CI an error.

    A student's notebook has only the key of its claims, as `sealed`, so that they give no prediction away.
    """
    if sealed:
        _try_sealed(sealed, sys._getframe(1))
    if holds:
        return
    if os.environ.get("GRADER_STRICT"):
        raise AssertionError(f"The lesson's claim does not hold: {claim}")
    print(
        _(
            "Note: the text expects that {claim}. This run differs: do your checks pass, or did you change a setting?"
        ).format(claim=claim)
    )


def _try_sealed(key: str, caller: FrameType) -> None:
    if OBSERVING.get():
        return
    try:
        claims = (
            _claims_in(path) for code in (current_language(), *LANGUAGES) for path in lessons_in(installed(), code)
        )
        code = next(found[key] for found in claims if key in found)
        exec(code, {**caller.f_globals, **caller.f_locals, "expect": expect})
    except Exception:
        # The student has changed the cell, or has another version of the lesson. Neither is worth an error.
        if os.environ.get("GRADER_STRICT"):
            raise


@cache
def _claims_in(notebook: Path) -> dict[str, str]:
    return dict(json.loads(notebook.read_bytes())["metadata"].get("grader", {}).get("claims", {}))
