"""The parts of a report that show an evaluation."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from toolkit.inference.evaluate import Evaluation, headline_metrics
from toolkit.loader.dataset import Dataset
from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.predictions import Predictions
from toolkit.report.page import Markup, section, table, tag, tile
from toolkit.report.strips import strips

_MOST_LABELLED_CLASSES = 24
_CLOSE_UP_CLASSES = 14
_PAIRS = 10
_MISTAKES = 12
_MOST_FAILURES = 200

Part = Callable[[], Markup | None]


def evaluation_parts(dataset: Dataset, evaluation: Evaluation) -> list[Part]:
    predictions = evaluation.predictions
    return [
        partial(_unreadable, evaluation),
        partial(_classes, evaluation),
        partial(_confusion, predictions),
        partial(_mistakes, dataset, predictions),
    ]


def accuracy_tiles(evaluation: Evaluation, label: str) -> list[Markup]:
    correct, samples = evaluation.predictions.correct, len(evaluation.predictions)
    low, high = confidence_interval(correct, samples)
    classes = len(evaluation.predictions.class_names)
    others = [
        tile(f"Top-{name[3:]}", f"{value:.1%}") if name.removeprefix("top").isdigit() else tile(name, f"{value:.4g}")
        for name, value in headline_metrics(evaluation.metrics).items()
    ]
    return [
        tile(label, f"{evaluation.top1:.1%}", f"95% interval {low:.1%} to {high:.1%}"),
        *others,
        tile("Correct", f"{correct:,}", f"of {samples:,} samples in {classes:,} classes"),
    ]


def _unreadable(evaluation: Evaluation) -> Markup | None:
    if not (failures := evaluation.failures):
        return None
    rows = [(failure.path, failure.reason) for failure in failures[:_MOST_FAILURES]]
    note = f"{len(failures):,} could not be read. Each counts as wrong."
    shown = f" These are the first {len(rows)}." if len(rows) < len(failures) else ""
    return section("Unreadable samples", note + shown, table(["Path", "Cause"], rows))


def _classes(evaluation: Evaluation) -> Markup:
    present = {name: row for name, row in evaluation.metrics["per_class"].items() if row["samples"]}
    rows = [
        (name, _share(row["precision"]), _share(row["recall"]), f"{row['samples']:,}")
        for name, row in sorted(present.items(), key=lambda entry: (entry[1]["recall"], entry[1]["precision"]))
    ]
    note = (
        "Weakest first. Precision is the share of a class's predictions that are right; "
        "recall is the share of its samples that are found."
    )
    return section("Classes", note, table(["Class", "Precision", "Recall", "Samples"], rows, "classes counted"))


def _share(value: float) -> Markup:
    return tag("div", tag("span", f"{value:.1%}"), tag("div", style=f"--share:{value:.1%}"), class_="share")


def _confusion(predictions: Predictions) -> Markup:
    from toolkit.report import plots  # Here, so that a broken matplotlib costs only the charts.

    names, cells = predictions.class_names, predictions.confusions()
    samples = np.bincount(predictions.labels, minlength=len(names))
    pairs = [(pair, count) for pair, count in cells.most_common() if pair[0] != pair[1]]
    rows = [(names[true], names[said], f"{count:,} of {samples[true]:,}") for (true, said), count in pairs[:_PAIRS]]
    listing = [table(["True class", "Taken for", "Samples"], rows, "counted")] if rows else []

    def matrix(ids: list[int], title: str = "") -> Markup:
        counts = np.array([[cells[true, said] for said in ids] for true in ids])
        return plots.labelled_matrix(counts, samples[ids], [names[index] for index in ids], title)

    note = "Blue is right and orange is wrong. The stronger the colour, the larger the share of the true class."
    if len(names) <= _MOST_LABELLED_CLASSES:
        return section("Confusion matrix", note, _row(matrix(list(range(len(names)))), *listing))
    places = np.array(list(cells), dtype=int).reshape(-1, 2)
    charts = [plots.overview_matrix(places, np.array(list(cells.values())) / samples[places[:, 0]], len(names))]
    if confused := _most_confused(pairs):
        charts.append(matrix(confused, f"The {len(confused)} most confused"))
    return section("Confusion matrix", note, _row(*charts), _row(*listing))


def _most_confused(pairs: list[tuple[tuple[int, int], int]]) -> list[int]:
    """The classes of the pairs that are most often taken for each other, with each pair side by side."""
    either_way: Counter[tuple[int, ...]] = Counter()
    for pair, count in pairs:
        either_way[tuple(sorted(pair))] += count
    return list(dict.fromkeys(index for pair, _ in either_way.most_common() for index in pair))[:_CLOSE_UP_CLASSES]


def _row(*items: Markup) -> Markup:
    return tag("div", *items, class_="row")


def _mistakes(dataset: Dataset, predictions: Predictions) -> Markup:
    title = "Most confident mistakes"
    captions = {}
    for index in predictions.confident_mistakes(_MISTAKES):
        true, said = (predictions.class_names[ids[index]] for ids in (predictions.labels, predictions.predicted))
        verdict = tag("b", said, class_="wrong")
        captions[index] = tag("span", tag("b", true), " taken for ", verdict, f" at {predictions.scores[index]:.1%}")
    if not captions:
        return section(title, "None: every readable sample was classified correctly.")
    return section(title, "Check these labels first: a sure mistake is often a wrong label.", strips(dataset, captions))
