"""Charts as SVG. They hold no names of the user's, which only a browser can lay out in every script."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from toolkit.report.page import Markup, picture

_INK, _SOFT, _LINE, _BLUE, _ORANGE = "#1c2333", "#667085", "#e4e7ec", "#2f6fde", "#d9622b"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "reelkit",
    "font.size": 9,
    "text.color": _INK,
    "axes.edgecolor": _LINE,
    "axes.labelcolor": _SOFT,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "xtick.color": _SOFT,
    "ytick.color": _SOFT,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": _LINE,
    "legend.frameon": False,
}
_RIGHT = LinearSegmentedColormap.from_list("right", ["#f7f9fc", _BLUE])
_WRONG = LinearSegmentedColormap.from_list("wrong", ["#f7f9fc", _ORANGE])
_SERIES_COLOURS = {"training": _BLUE, "validation": _ORANGE, "estimate": _BLUE}
_MOST_MARKERS = 40

Points = Sequence[tuple[float, float]]


def curve(title: str, series: Mapping[str, Points], *, percent: bool = False, by: str = "epoch") -> Markup:
    """A line for each series, in the colour of its name."""
    with _axes(3.7, 2.7) as axes:
        for name, points in series.items():
            marker = "o" if len(points) <= _MOST_MARKERS else ""
            colour = _SERIES_COLOURS[name]
            axes.plot(*zip(*points, strict=True), label=name, color=colour, marker=marker, ms=3, clip_on=False)
        axes.set(title=title, xlabel=by)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set_ylim(min(0, *(value for points in series.values() for _, value in points)), 1 if percent else None)
        if percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        axes.spines[["top", "right", "left"]].set_visible(False)
        if "validation" in series:
            axes.legend()
        return _svg(axes, f"{title} by {by}", fitted=False)


def overview_matrix(cells: np.ndarray, shares: np.ndarray, classes: int) -> Markup:
    """A dot for each (true, predicted) row of `cells`. A cell of a plain matrix this large would be under a pixel."""
    with _axes(4.6, 4.6) as axes:
        order = np.argsort(shares)
        rows, columns = cells[order].T
        strength = 0.2 + 0.8 * np.sqrt(shares[order])
        colours = np.where((rows == columns)[:, None], _RIGHT(strength), _WRONG(strength))
        sizes = max(2.0, (185 / classes) ** 2) + 4 * shares[order]
        axes.scatter(columns, rows, s=sizes, c=colours, marker="s", linewidths=0, rasterized=True)
        axes.set(xlim=(-1, classes), ylim=(classes, -1), aspect="equal", title=f"All {classes} classes")
        axes.set(xlabel="predicted class id", ylabel="true class id")
        return _svg(axes, f"Confusion matrix of all {classes} classes")


@contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    # A Figure without pyplot needs no display, and leaves the calling program's plots alone.
    style: list[Any] = ["default", _STYLE]
    with matplotlib.style.context(style):
        yield Figure(figsize=(width, height)).subplots()


def _svg(axes: Axes, description: str, fitted: bool = True) -> Markup:
    """A `fitted` picture grows to hold its labels. The others keep their size, so that they line up in a row."""
    file = io.BytesIO()
    figure: Any = axes.figure
    if not fitted:
        figure.subplots_adjust(left=0.17, right=0.97, bottom=0.16, top=0.9)
    figure.savefig(file, format="svg", dpi=160, bbox_inches="tight" if fitted else None, metadata={"Date": None})
    return picture(file.getvalue(), "image/svg+xml", description)
