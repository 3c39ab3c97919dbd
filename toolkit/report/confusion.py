"""Which classes are taken for which."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from toolkit.metrics.predictions import Predictions
from toolkit.report.page import Markup, section, table, tag

_MOST_LABELLED_CLASSES = 24
_CLOSE_UP_CLASSES = 14
_PAIRS = 8
_NARROW_COLUMNS = 6  # As many as are sure to fit a phone.
_LONGEST_HEADING = 12  # A longer name heads only its row, and its id heads its column.
_LEVEL_HEADINGS = 24  # The characters that fit across the top without being turned.


def confused_pairs(predictions: Predictions) -> list[tuple[tuple[int, int], int]]:
    """Pairs of class ids with their mistakes in both directions together, the commonest first."""
    both_ways: Counter[tuple[int, int]] = Counter()
    for (true, said), count in predictions.confusions().items():
        if true != said:
            both_ways[min(true, said), max(true, said)] += count
    return both_ways.most_common()


def class_label(names: Sequence[str], id: int) -> Markup:
    return tag("span", tag("span", id, class_="id"), tag("span", names[id]), class_="named")


def confusion(predictions: Predictions) -> Markup:
    names, cells, pairs = predictions.class_names, predictions.confusions(), confused_pairs(predictions)
    samples = np.bincount(predictions.labels, minlength=len(names))

    def one_way(true: int, said: int) -> Markup:
        return _spaced(class_label(names, true), f"{cells[true, said]:,} of {samples[true]:,}")

    rows = [(tag("div", one_way(*pair), one_way(*pair[::-1])), f"{count:,}") for pair, count in pairs[:_PAIRS]]
    listing = [table([_spaced("Most confused pairs", "Taken for the other"), "Both ways"], rows)] if rows else []
    text = (
        "A row is the true class, and a column is the model's answer. Blue is right and orange is wrong. "
        "The stronger the colour, the larger the share of the true class."
    )
    if len(names) <= _MOST_LABELLED_CLASSES:
        return section("Confusion matrix", text, _row(_matrix(range(len(names)), names, cells, samples), *listing))

    from toolkit.report import plots  # Here, so that a broken matplotlib costs only the charts.

    places = np.array(list(cells), dtype=int).reshape(-1, 2)
    overview = plots.overview_matrix(places, np.array(list(cells.values())) / samples[places[:, 0]], len(names))
    confused = list(dict.fromkeys(id for pair, _ in pairs for id in pair))[:_CLOSE_UP_CLASSES]
    close_up = [tag("h3", f"The {len(confused)} most confused classes"), _matrix(confused, names, cells, samples)]
    text += " The tables on this page give each class's id before its name."
    return section("Confusion matrix", text, _row(overview, *listing), *(close_up if confused else []))


def _matrix(ids: Sequence[int], names: Sequence[str], cells: Counter[tuple[int, int]], samples: np.ndarray) -> Markup:
    """A table and not a picture, so that names of any length and script stay whole."""

    def cell(true: int, said: int) -> Markup:
        if not (count := cells[true, said]):
            return tag("td")
        strength = (count / samples[true]) ** 0.5  # Rare mistakes would be invisible on a linear scale.
        kind = ("hit" if true == said else "miss") + (" strong" if strength > 0.8 else "")
        return tag("td", count, class_=kind, style=f"--strength:{strength:.2f}", title=f"Taken for {names[said]}")

    lengths = [len(names[id]) for id in ids]
    named = max(lengths) <= _LONGEST_HEADING
    turned = named and sum(lengths) > _LEVEL_HEADINGS
    headings = [tag("th", tag("span", names[id] if named else id), title=names[id]) for id in ids]
    head = tag("thead", tag("tr", tag("th"), *headings), class_="turned" if turned else "")
    rows = [tag("tr", tag("th", class_label(names, true)), *(cell(true, said) for said in ids)) for true in ids]
    hint = [tag("small", f"{len(ids)} columns. Scroll sideways if some are hidden.", class_="narrow")] * (
        len(ids) > _NARROW_COLUMNS
    )
    return tag("div", *hint, tag("table", head, tag("tbody", *rows), class_="matrix"), class_="scroll")


def _spaced(left: object, right: str) -> Markup:
    return tag("div", left, tag("span", right), class_="spaced")


def _row(*items: Markup) -> Markup:
    return tag("div", *items, class_="row")
