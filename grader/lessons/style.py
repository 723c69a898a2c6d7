"""The look that all figures share."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib.pyplot as plt
import numpy as np
import torch
from cycler import cycler
from matplotlib import font_manager
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Okabe and Ito's palette, which stays distinct in the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PINK, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
COLOURS = [BLUE, VERMILION, GREEN, ORANGE, PINK, SKY]
LINE_STYLES = ["-", "--", "-.", ":"]
INK, GREY, PALE, LIT = "#222222", "#777777", "#F1F1F1", "#FFD98A"

_SETTINGS: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", "IPAexGothic"],
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
    # Opaque, so that labels stay readable in a dark theme.
    "figure.facecolor": "white",
    "legend.frameon": False,
}


@functools.cache
def _add_japanese_font() -> None:
    # Importing the font's package would make it the default for the student's own plots too.
    package = find_spec("matplotlib_fontja")
    assert package is not None and package.origin is not None
    font_manager.fontManager.addfont(Path(package.origin).parent / "fonts" / "ipaexg.ttf")


def shown(draw: Callable[Arguments, Figure]) -> Callable[Arguments, None]:
    """Make a function that returns a figure draw it in the course's style and show it."""

    @functools.wraps(draw)
    def show(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        _add_japanese_font()
        # The first figure of a kernel loads the backend, whose settings must not be undone with ours.
        plt.close(plt.figure())
        with plt.rc_context(_SETTINGS):
            figure = draw(*args, **kwargs)
            plt.show()
        plt.close(figure)

    return show


def as_array(values: Any) -> np.ndarray:
    """Return a tensor from any device, an array, or a list of either, as floats that matplotlib can draw."""
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple):
        return np.array([as_array(value) for value in values])
    return np.asarray(values, dtype=float)
