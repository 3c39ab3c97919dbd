"""A test's results: metrics.json, predictions.csv and the summary for the terminal."""

import csv
import json
import unicodedata
from pathlib import Path
from typing import Any

from toolkit.inference.evaluate import Evaluation
from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.predictions import UNREADABLE
from toolkit.runtime.files import atomic_write
from toolkit.runtime.log import printable

_MOST_CLASSES_SHOWN = 20
_MOST_FAILURES_SHOWN = 10
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001  (Excel in East Asia runs these too)


def write_results(folder: Path, dataset: Any, evaluation: Evaluation) -> None:
    predictions = evaluation.predictions
    names = [_as_text(name) for name in predictions.class_names]
    with atomic_write(folder / "predictions.csv", "w") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "predicted", "score"])
        rows = zip(predictions.labels, predictions.predicted, predictions.scores, strict=True)
        for index, (label, predicted, score) in enumerate(rows):
            answer = ["", ""] if predicted == UNREADABLE else [names[predicted], f"{score:.6f}"]
            table.writerow([_as_text(str(dataset.path(index))), names[label], *answer])
    with atomic_write(folder / "metrics.json", "w") as file:
        file.write(json.dumps(evaluation.metrics, indent=2, ensure_ascii=False) + "\n")


def summary(evaluation: Evaluation) -> str:
    return "\n".join([*_class_table(evaluation.metrics["per_class"]), "", *_failures(evaluation), *_totals(evaluation)])


def _as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _class_table(per_class: dict[str, dict[str, float]]) -> list[str]:
    present = [(printable(name), row) for name, row in per_class.items() if row["samples"]]
    shown, note = present, []
    if len(present) > _MOST_CLASSES_SHOWN:
        shown = sorted(present, key=lambda entry: entry[1]["recall"])[:_MOST_CLASSES_SHOWN]
        note = [f"These {len(shown)} of {len(present)} classes have the lowest recall; metrics.json has them all."]
    width = max(_columns(name) for name in ["class", *dict(shown)])
    lines = [
        f"{name}{' ' * (width - _columns(name))}  {row['precision']:9.1%}  {row['recall']:6.1%}  {row['samples']:7d}"
        for name, row in shown
    ]
    return [f"{'class':{width}}  precision  recall  samples", *lines, *note]


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _failures(evaluation: Evaluation) -> list[str]:
    failures = evaluation.failures
    if not failures:
        return []
    lines = [printable(f"  {failure.path}: {failure.reason}") for failure in failures[:_MOST_FAILURES_SHOWN]]
    more = [f"  and {len(failures) - len(lines)} more, listed in metrics.json"] if len(failures) > len(lines) else []
    return [f"{len(failures)} unreadable, counted as wrong:", *lines, *more]


def _totals(evaluation: Evaluation) -> list[str]:
    correct, samples = evaluation.predictions.correct, len(evaluation.predictions)
    low, high = confidence_interval(correct, samples)
    others = [
        printable(f"{name} {value:.4f}" if isinstance(value, float) else f"{name} {value}")
        for name, value in evaluation.headline_metrics().items()
    ]
    return [f"top1 {evaluation.top1:.4f} ({correct} of {samples}; 95% interval {low:.1%} to {high:.1%})", *others]
