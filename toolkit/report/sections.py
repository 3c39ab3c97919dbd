"""The parts of a report that show an evaluation."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from toolkit.inference.evaluate import Evaluation, headline_metrics
from toolkit.loader.batch import Failure
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import Outcomes, Predictions
from toolkit.report.by_class import precision_recall_part, thresholds_part
from toolkit.report.confusion import class_label, confusion
from toolkit.report.page import Markup, Part, bar, counted, section, table, tag, tile, two_lines
from toolkit.report.private import NumberedSamples
from toolkit.report.strips import Gallery
from toolkit.target import class_counts

_MISTAKES = 12


def cautions_part(sentences: Sequence[str]) -> Markup | None:
    return tag("div", *(tag("p", text) for text in sentences), class_="cautions") if sentences else None


def accuracy_tile(evaluation: Evaluation, label: str) -> Markup:
    if (score := evaluation.metrics[evaluation.score]) is None:
        return tile(label, "unknown", "no class can be scored")
    low, high = evaluation.interval()
    return tile(label, f"{score:.1%}", f"95% interval {low:.1%} to {high:.1%}")


def other_tiles(evaluation: Evaluation) -> list[Markup]:
    predictions = evaluation.predictions
    present, classes = np.count_nonzero(class_counts(predictions.labels)), len(predictions.class_names)
    among = ("" if present == classes else f"{present:,} of the ") + counted(classes, "class")
    title = "All labels right" if isinstance(predictions, Detections) else "Correct"
    return [
        *(_metric_tile(name, value) for name, value in headline_metrics(evaluation.metrics).items()),
        tile(title, f"{predictions.right.sum():,}", f"of {counted(len(predictions), 'sample')} in {among}"),
    ]


def _metric_tile(name: str, value: float) -> Markup:
    if name == "roc_auc":
        return tile("ROC area", f"{value:.3f}", "the mean over classes; chance is 0.5")
    if name == "balanced_top1":
        return tile("Balanced top-1", f"{value:.1%}", "each class counts the same")
    return tile(f"Top-{name[3:]}", f"{value:.1%}") if name.removeprefix("top").isdigit() else tile(name, f"{value:.4g}")


def class_parts(predictions: Outcomes, basis: str) -> list[Part]:
    """`basis` starts a sentence, and says which samples were scored."""
    parts: list[Part] = []
    if isinstance(predictions, Predictions):
        parts += [partial(classes_part, predictions, basis), partial(confusion, predictions)]
    if by_class := predictions.by_class:
        parts += [partial(thresholds_part, by_class, basis), partial(precision_recall_part, by_class, basis)]
    return parts


def unreadable_part(failures: Sequence[Failure], split: str) -> Markup | None:
    if not failures:
        return None
    effect = "Each was left out of training." if split == "training" else "Each counts as wrong."
    rows = [[two_lines(failure.path, failure.reason)] for failure in failures]
    text = f"{counted(len(failures), 'sample')} could not be read. {effect}"
    return section(f"Unreadable {split} samples", text, table(["Path and cause"], rows, "plain"))


def classes_part(predictions: Predictions, basis: str) -> Markup:
    def line(id: int, row: dict[str, float]) -> list[object]:
        shares = [bar(row["precision"]), bar(row["recall"])] if row["samples"] else [tag("small", "not scored")] * 2
        return [class_label(predictions.class_names, id), *shares, f"{row['samples']:,}"]

    entries = list(enumerate(predictions.per_class().values()))
    entries.sort(key=lambda entry: (not entry[1]["samples"], entry[1]["recall"], entry[1]["precision"]))
    text = (
        f"{basis}, weakest first. Precision is the share of a class's predictions that are right. "
        "Recall is the share of its samples that are found."
    )
    if absent := sum(not row["samples"] for _, row in entries):
        text += f" The table ends with {counted(absent, 'class')} that had no samples to score."
    rows = [line(*entry) for entry in entries]
    return section("Classes", text, table(["Class", "Precision", "Recall", "Samples"], rows, "bars"))


def mistakes_part(gallery: Gallery, predictions: Outcomes) -> Markup:
    title, names = "Most confident mistakes", predictions.class_names
    if isinstance(predictions, Detections):
        captions = {
            index: wrong_label(names[id], predictions.labels[index, id], predictions.probabilities[index, id])
            for index, id in predictions.confident_mistakes(_MISTAKES)
        }
    else:
        captions = {
            index: taken_for(
                names[predictions.labels[index]], names[predictions.predicted[index]], predictions.scores[index]
            )
            for index in predictions.confident_mistakes(_MISTAKES)
        }
    if not captions:
        return section(title, "None: every readable sample was classified correctly.")
    cropped = gallery.has_pixels and not gallery.has_sheets
    text = "Check these labels first, since a sure mistake is often a wrong label."
    if not isinstance(gallery, NumberedSamples):
        text += " The pictures are " + ("what the model was given." if cropped else "the samples' own frames.")
    return section(title, text, gallery.strips(captions, as_inputs=cropped))


def taken_for(true: str, said: str, probability: float) -> Markup:
    return tag("span", tag("b", true), " taken for ", tag("b", said, class_="wrong"), f" at {probability:.1%}")


def wrong_label(name: str, has_it: bool, probability: float) -> Markup:
    fact = "Labelled " if has_it else "Not labelled "
    return tag("span", fact, tag("b", name, class_="wrong"), f", and the model gives it {probability:.1%}")
