"""Training runs and the laws fitted to them, in one picture."""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from grader.language import _
from grader.lessons.style import INK, LINE_STYLES, PALE, VERMILION, as_array, shown

_MARGIN = 1.3


@shown
def runs_and_laws(
    title: str,
    sizes: Any,
    losses: Any,
    laws: Mapping[str, Callable[[np.ndarray], np.ndarray]],
    left_out: Mapping[int, float] | None = None,
    up_to: float = 0,
) -> Figure:
    """Draw the runs that a fit has seen as dots, and each law as a curve.

    `left_out` gives the loss, by size, of runs that the fit has not seen. The curves reach past those, and `up_to`.
    """
    sizes, left_out = as_array(sizes), left_out or {}
    figure, ax = plt.subplots(figsize=(7.5, 3.8))
    ax.axvspan(sizes.min(), sizes.max(), color=PALE)
    grid = np.geomspace(sizes.min() / _MARGIN, max(sizes.max(), up_to, *left_out) * _MARGIN, 200)
    for (label, law), style in zip(laws.items(), cycle(LINE_STYLES)):
        ax.plot(grid, law(grid), style, label=label)
    ax.plot(sizes, as_array(losses), "o", color=INK, markersize=5, label=_("runs in the fit"))
    if left_out:
        ax.plot(list(left_out), list(left_out.values()), "*", color=VERMILION, markersize=12, label=_("runs left out"))
    ax.set(title=title, xlabel=_("parameters"), ylabel=_("validation loss"), xscale="log")
    ax.grid(alpha=0.2)
    ax.legend(fontsize=9)
    return figure
