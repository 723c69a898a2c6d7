"""Lesson 14's diagrams."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from grader.language import _
from grader.lessons.diagrams import arrow, box, canvas
from grader.lessons.style import BLUE, GREY, INK, LIT, PALE, VERMILION, shown


@shown
def two_branches() -> Figure:
    """Draw SwiGLU: the branch that is bent, the branch that is not, and their product."""
    figure, ax = canvas(8.6, 2.7, _("SwiGLU: one branch scales the other"))
    top, middle, bottom = 2.2, 1.45, 0.7
    steps = [
        ("x", 0.6, middle, "(..., D)"),
        ("gate", 2.2, top, "(..., d_ff)"),
        ("SiLU", 3.6, top, ""),
        ("up", 2.2, bottom, "(..., d_ff)"),
        (_("multiply"), 5.0, middle, ""),
        ("down", 6.5, middle, ""),
        ("y", 8.0, middle, "(..., D)"),
    ]
    for label, x, y, shape in steps:
        box(ax, x, y, label, 0.9, 0.55, lit=y == top or x == 5.0)
        ax.text(x, y - 0.5, shape, ha="center", fontsize=9, color=INK)
    for y in (top, bottom):
        arrow(ax, (1.05, middle), (1.3, middle), (1.3, y), (1.75, y))
    arrow(ax, (2.65, top), (3.15, top))
    arrow(ax, (4.05, top), (5.0, top), (5.0, middle + 0.275))
    arrow(ax, (2.65, bottom), (5.0, bottom), (5.0, middle - 0.275))
    for x in (5.45, 6.95):
        arrow(ax, (x, middle), (x + 0.6, middle))
    return figure


@shown
def turned_arrows(places: Sequence[tuple[int, int]], degrees: float) -> Figure:
    """Draw a query and a key at each pair of `places`. Both start along the x axis and turn `degrees` a position."""
    title = _("A query and a key that turn by {degrees:g}° per position").format(degrees=degrees)
    figure, ax = canvas(2.5 * len(places), 2.9, title)
    for column, (query_at, key_at) in enumerate(places):
        x, y, between = 2.5 * column + 1.25, 1.8, degrees * abs(query_at - key_at)
        first = degrees * min(query_at, key_at)
        ax.add_patch(Circle((x, y), 0.8, facecolor=PALE, edgecolor=GREY))
        ax.add_patch(Wedge((x, y), 0.45, first, first + between, facecolor=LIT))
        ax.plot([x, x + 0.8], [y, y], ":", color=GREY, linewidth=1)
        for name, position, colour in (("q", query_at, BLUE), ("k", key_at, VERMILION)):
            dx, dy = math.cos(math.radians(degrees * position)), math.sin(math.radians(degrees * position))
            style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (x + 0.8 * dx, y + 0.8 * dy), (x, y), arrowprops=style)
            ax.text(x + 0.95 * dx, y + 0.95 * dy, name, ha="center", va="center", color=colour)
        caption = _("q at {query}, k at {key}\n{angle:g}° apart").format(query=query_at, key=key_at, angle=between)
        ax.text(x, 0.35, caption, ha="center", va="center", color=INK)
    return figure


@shown
def head_groups(n_heads: int, groups: Sequence[int]) -> Figure:
    """Draw which query heads read which key/value head, for each number of `groups`."""
    step, margin = 0.45, 1.3
    each = step * (n_heads + 1)
    figure, ax = canvas(margin + each * len(groups), 2.2, _("Who shares keys and values with whom"))
    for label, y in ((_("query\nheads"), 1.8), (_("key/value\nheads"), 0.8)):
        ax.text(margin - 0.3, y, label, ha="right", va="center", color=INK)
    for column, count in enumerate(groups):
        left, size = margin + each * column + step / 2, n_heads // count
        for group in range(count):
            centre = left + step * (size * group + (size - 1) / 2)
            box(ax, centre, 0.8, str(group), step * size - 0.08, 0.4, lit=True)
            for head in range(size * group, size * (group + 1)):
                box(ax, left + step * head, 1.8, str(head), step - 0.08, 0.4)
                arrow(ax, (left + step * head, 1.6), (left + step * head, 1.0))
        ax.text(left + step * (n_heads - 1) / 2, 0.2, f"H = {n_heads}, G = {count}", ha="center", color=INK)
    return figure
