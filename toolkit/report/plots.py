"""Charts as SVG. Their text stays text, so the browser's fonts draw the scripts that matplotlib's lack."""

import io
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from toolkit.report.page import Markup, picture
from toolkit.runtime.log import printable

_INK, _SOFT, _LINE, _BLUE, _ORANGE = "#1c2333", "#667085", "#e4e7ec", "#2f6fde", "#d9622b"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "reelkit",
    "text.parse_math": False,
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
_SERIES_COLOURS = {"training": _BLUE, "validation": _ORANGE}
_MOST_MARKERS = 40
_LONGEST_LABEL = 24
_CHARACTERS_PER_INCH = 7

Points = Sequence[tuple[float, float]]


def curve(title: str, series: Mapping[str, Points], *, percent: bool = False) -> Markup:
    """A value by epoch, for "training", "validation" or both."""
    with _axes(3.7, 2.7) as axes:
        for name, points in series.items():
            marker = "o" if len(points) <= _MOST_MARKERS else ""
            colour = _SERIES_COLOURS[name]
            axes.plot(*zip(*points, strict=True), label=name, color=colour, marker=marker, ms=3, clip_on=False)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set_ylim(min(0, *(value for points in series.values() for _, value in points)), 1 if percent else None)
        if percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        axes.spines[["top", "right", "left"]].set_visible(False)
        if "validation" in series:
            axes.legend()
        return _svg(axes, f"{title} by epoch", fitted=False)


def labelled_matrix(counts: np.ndarray, samples: np.ndarray, names: Sequence[str], title: str = "") -> Markup:
    """Counts by true (row) and predicted class, shaded by their share of the row's `samples`."""
    side = min(0.3 * len(names) + 2, 4.8 if title else 8)
    shares = counts / np.maximum(samples, 1)[:, None]
    with _axes(side, side) as axes:
        axes.imshow(_shaded(shares), interpolation="none")
        labels, places = [_shortened(name) for name in names], np.arange(len(names))
        axes.set_xticks(places, labels, color=_INK)
        if max(map(len, labels)) * len(labels) > _CHARACTERS_PER_INCH * side:
            axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, labels, color=_INK)
        axes.hlines(places[1:] - 0.5, -0.5, len(names) - 0.5, color="white")
        axes.vlines(places[1:] - 0.5, -0.5, len(names) - 0.5, color="white")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else _INK
            size = 9 if counts[row, column] < 100 else 7
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=size, in_layout=False
            )
        axes.set(title=title, xlabel="predicted class", ylabel="true class")
        axes.spines[:].set_visible(False)
        return _svg(axes, title or "Confusion matrix")


def overview_matrix(cells: np.ndarray, shares: np.ndarray, classes: int) -> Markup:
    """A dot for each (true, predicted) row of `cells`. A cell of a plain matrix this large would be under a pixel."""
    with _axes(6.2, 6.2) as axes:
        order = np.argsort(shares)
        rows, columns = cells[order].T
        strength = 0.2 + 0.8 * np.sqrt(shares[order])
        colours = np.where((rows == columns)[:, None], _RIGHT(strength), _WRONG(strength))
        sizes = max(2.0, (250 / classes) ** 2) + 4 * shares[order]
        axes.scatter(columns, rows, s=sizes, c=colours, marker="s", linewidths=0, rasterized=True)
        axes.set(xlim=(-1, classes), ylim=(classes, -1), aspect="equal", title=f"All {classes} classes")
        axes.set(xlabel="predicted class id", ylabel="true class id")
        return _svg(axes, f"Confusion matrix of all {classes} classes")


@contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    # A Figure without pyplot needs no display, and leaves the calling program's plots alone.
    style: list[Any] = ["default", _STYLE]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(figsize=(width, height)).subplots()


def _svg(axes: Axes, description: str, fitted: bool = True) -> Markup:
    """A `fitted` picture grows to hold its labels. The others keep their size, so that they line up in a row."""
    file = io.BytesIO()
    figure: Any = axes.figure
    if not fitted:
        figure.subplots_adjust(left=0.17, right=0.97, bottom=0.16, top=0.9)
    figure.savefig(file, format="svg", dpi=160, bbox_inches="tight" if fitted else None, metadata={"Date": None})
    return picture(file.getvalue(), "image/svg+xml", description)


def _shaded(shares: np.ndarray) -> np.ndarray:
    strength = PowerNorm(0.5, 0, 1)(shares)  # Rare mistakes would be invisible on a linear scale.
    return np.where(np.eye(len(shares), dtype=bool)[..., None], _RIGHT(strength), _WRONG(strength))


def _shortened(name: str) -> str:
    # XML cannot hold unassigned code points such as U+FFFF, and one would blank the whole chart.
    text = "".join("?" if unicodedata.category(character) == "Cn" else character for character in printable(name))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 9]}…{text[-8:]}"
