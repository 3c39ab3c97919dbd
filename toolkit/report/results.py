"""A test's results: metrics.json and predictions.csv."""

import csv
import json
from pathlib import Path

from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.metrics.predictions import UNREADABLE
from toolkit.runtime.files import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001  (Excel in East Asia runs these too)


def write_results(folder: Path, dataset: Dataset, evaluation: Evaluation) -> None:
    predictions = evaluation.predictions
    names = [_as_text(name) for name in predictions.class_names]
    with atomic_write(folder / "predictions.csv", "w") as file:
        table = csv.writer(file)
        timed = dataset.samples.reader.ranges is not None
        table.writerow(["path", "label", "predicted", "score", *(["start", "end"] if timed else [])])
        rows = zip(predictions.labels, predictions.predicted, predictions.scores, strict=True)
        for index, (label, predicted, score) in enumerate(rows):
            answer = ["", ""] if predicted == UNREADABLE else [names[predicted], f"{score:.6f}"]
            span = (dataset.samples.time_range(index) or ("", "")) if timed else ()
            table.writerow([_as_text(str(dataset.path(index))), names[label], *answer, *span])
    with atomic_write(folder / "metrics.json", "w") as file:
        file.write(json.dumps(evaluation.metrics, indent=2, ensure_ascii=False) + "\n")


def _as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS) else cell
