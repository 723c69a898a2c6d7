"""The plots that many lessons use. Each takes tensors from any device, arrays or lists, and shows itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from grader.columns import width as display_width
from grader.language import _
from grader.lessons.style import BLUE, GREY, LINE_STYLES, as_array, shown

_FEW_POINTS = 12
# With more entries than this, a legend finds no free corner among the curves.
_FITS_INSIDE = 4


@dataclass
class Panel:
    """One set of axes with curves. `levels` are labelled horizontal lines; `x` defaults to 0, 1, 2, ..."""

    series: Mapping[str, Any]
    title: str
    xlabel: str
    ylabel: str
    x: Any = None
    log_x: bool = False
    log_y: bool = False
    levels: Mapping[str, float] | None = None
    legend: bool = True

    @property
    def entries(self) -> int:
        return len(self.series) + len(self.levels or {})


@shown
def panels(*contents: Panel) -> Figure:
    """Draw sets of curves side by side."""
    beside = len(contents) == 1 and contents[0].entries > _FITS_INSIDE
    figure, axes = plt.subplots(1, len(contents), figsize=(2.2 + 4.3 * len(contents) + 2 * beside, 3.5), squeeze=False)
    for ax, panel in zip(axes[0], contents, strict=True):
        _draw_curves(ax, panel)
        if panel.legend and (len(panel.series) > 1 or panel.levels):
            ax.legend(fontsize=9, loc="upper left" if beside else "best", bbox_to_anchor=(1, 1) if beside else None)
    return figure


def curves(series: Mapping[str, Any], title: str, xlabel: str, ylabel: str, **options: Any) -> None:
    """Draw one set of curves. The options are those of Panel."""
    panels(Panel(series, title, xlabel, ylabel, **options))


def _draw_curves(ax: Axes, panel: Panel) -> None:
    for index, (label, values) in enumerate(panel.series.items()):
        y = as_array(values)
        x = np.arange(len(y)) if panel.x is None else as_array(panel.x)
        ax.plot(x, y, LINE_STYLES[index % 4], label=label, marker="o" if len(y) <= _FEW_POINTS else None, markersize=4)
        if np.all(x == x.round()):
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    for index, (label, level) in enumerate((panel.levels or {}).items()):
        ax.axhline(level, color=GREY, linewidth=1, linestyle=LINE_STYLES[3 - index % 4], label=label)
    if panel.log_x:
        ax.set_xscale("log")
        if len(x) <= _FEW_POINTS // 2:
            ax.set_xticks(x, [f"{value:,.10g}" for value in x])
            ax.set_xticks([], minor=True)
    if panel.log_y:
        ax.set_yscale("log")
    ax.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
    ax.grid(alpha=0.2)


@shown
def bars(values: Mapping[str, Any], title: str, xlabel: str, ylabel: str, number: str = "{:.3g}") -> Figure:
    """Draw one labelled bar per entry."""
    longest = max(display_width(line) for label in values for line in label.split("\n"))
    figure, ax = plt.subplots(figsize=(max(5.5, 1 + (0.3 + 0.08 * longest) * len(values)), 3.3))
    ax.bar_label(ax.bar(list(values), as_array(list(values.values())), width=0.6), fmt=number)
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.margins(y=0.12)
    return figure


@shown
def paired_bars(labels: Sequence[str], series: Mapping[str, Any], title: str, xlabel: str, ylabel: str) -> Figure:
    """Draw two series as a pair of bars over each label."""
    figure, ax = plt.subplots(figsize=(8.5, 3.5))
    places = np.arange(len(labels))
    for (name, values), shift, colour in zip(series.items(), (-0.2, 0.2), (GREY, BLUE), strict=True):
        bars = ax.bar(places + shift, as_array(values), 0.4, label=name, color=colour)
        ax.bar_label(bars, fmt="{:.2f}", fontsize=7 if len(labels) > 8 else 9)
    # A dollar sign in the student's text must not start a formula.
    ax.set_xticks(places, labels, parse_math=False)
    ax.set_title(title, parse_math=False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.margins(y=0.25)
    ax.legend(ncols=2, loc="upper right")
    return figure


@shown
def heatmaps(
    matrices: Mapping[str, Any],
    xlabel: str,
    ylabel: str,
    scale: str,
    columns: Sequence[str] | None = None,
    rows: Sequence[str] | None = None,
    numbers: bool = False,
) -> Figure:
    """Draw matrices under their titles, on one colour scale, which is labelled `scale`."""
    arrays = {title: as_array(matrix) for title, matrix in matrices.items()}
    height, width = next(iter(arrays.values())).shape
    each = float(np.clip(1.4 + 0.5 * width, 3, min(7, 10.5 / len(arrays))))
    size = (1 + each * len(arrays), float(np.clip(1.4 + 0.42 * height, 2.2, 4.2)))
    figure, axes = plt.subplots(1, len(arrays), figsize=size, squeeze=False)
    for ax, (title, array) in zip(axes[0], arrays.items(), strict=True):
        image = _draw_matrix(ax, array, list(arrays.values()), numbers)
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel if ax is axes[0, 0] else "")
        if columns is not None:
            crowded = max(map(display_width, columns)) * width > 8 * (each - 0.7)
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            ax.set_xticks(range(len(columns)), columns, **slant)
        if rows is not None:
            ax.set_yticks(range(len(rows)), rows)
    figure.colorbar(image, ax=axes[0], label=scale, shrink=0.9)
    return figure


@shown
def expected_and_yours(expected: Any, yours: Any, name: str = "", cited: tuple[int, int] | None = None) -> Figure:
    """Draw the matrix that a check expected, the student's, and the difference. `cited` gets a frame."""
    expected, yours = as_array(expected), as_array(yours)
    figure, axes = plt.subplots(1, 3, figsize=(9.5, 2.8))
    for ax, title, array in zip(axes, (_("expected"), _("yours")), (expected, yours), strict=False):
        image = _draw_matrix(ax, array, [expected, yours])
        ax.set(title=title, xlabel=_("column"), ylabel=_("row"))
    figure.colorbar(image, ax=axes[:2])
    difference = yours - expected
    figure.colorbar(_draw_matrix(axes[2], difference, [difference, -difference]), ax=axes[2])
    axes[2].set(title=_("yours − expected"), xlabel=_("column"), ylabel=_("row"))
    if cited:
        figure.suptitle(name)
        for ax in axes:
            ax.add_patch(Rectangle((cited[1] - 0.5, cited[0] - 0.5), 1, 1, fill=False, linewidth=2, edgecolor="black"))
    return figure


def _draw_matrix(ax: Axes, array: np.ndarray, scale_of: list[np.ndarray], numbers: bool = False) -> AxesImage:
    finite = np.concatenate([[0.0], *(values[np.isfinite(values)] for values in scale_of)])
    top, signed = float(np.abs(finite).max()) or 1.0, finite.min() < -1e-6
    colours = plt.get_cmap("RdBu_r" if signed else "Blues").with_extremes(bad=GREY)
    image = ax.imshow(array, cmap=colours, vmin=-top if signed else 0, vmax=top, aspect="auto", interpolation="nearest")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.spines[:].set_visible(True)
    for (row, column), value in np.ndenumerate(array) if numbers else ():
        colour = "white" if not abs(value) <= 0.6 * top else "black"
        ax.text(column, row, f"{round(value, 2) + 0:g}", ha="center", va="center", color=colour, fontsize=9)
    return image
