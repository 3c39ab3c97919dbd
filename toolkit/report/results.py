"""A test's results: metrics.json, predictions.csv and probabilities.csv."""

import csv
import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.metrics.detections import Detections
from toolkit.metrics.predictions import UNREADABLE, Outcomes
from toolkit.runtime.files import atomic_write

log = logging.getLogger(__name__)

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001  (Excel in East Asia runs these too)


def write_results(folder: Path, dataset: Dataset, evaluation: Evaluation) -> None:
    predictions, timed = evaluation.predictions, dataset.samples.reader.ranges is not None

    def write(name: str, header: list[str], rows: Iterable[Sequence[object]]) -> None:
        with atomic_write(folder / name, "w") as file:
            table = csv.writer(file)
            table.writerow(["path", *map(as_text, header), *(["start", "end"] if timed else [])])
            for index, row in enumerate(rows):
                span = (dataset.samples.time_range(index) or ("", "")) if timed else ()
                table.writerow([as_text(str(dataset.path(index))), *row, *span])

    columns = _columns(predictions)
    write("predictions.csv", list(columns), zip(*columns.values(), strict=True))
    if by_class := predictions.by_class:
        blank, rows = [""] * len(by_class.class_names), zip(by_class.probabilities, by_class.read, strict=True)
        write("probabilities.csv", by_class.class_names, (row.tolist() if read else blank for row, read in rows))
    else:
        log.warning("There are too many samples and classes to keep all probabilities, or to give the ROC area.")
    with atomic_write(folder / "metrics.json", "w") as file:
        file.write(json.dumps(evaluation.metrics, indent=2, ensure_ascii=False) + "\n")


def _columns(predictions: Outcomes) -> dict[str, list[str]]:
    names = predictions.class_names

    def joined(rows: np.ndarray) -> list[str]:
        return [as_text(";".join(names[id] for id in np.flatnonzero(row))) for row in rows]

    if isinstance(predictions, Detections):
        return {"labels": joined(predictions.labels), "predicted": joined(predictions.raised)}
    answers = list(zip(predictions.predicted, predictions.scores, strict=True))
    columns = {
        "label": [as_text(names[id]) for id in predictions.labels],
        "predicted": ["" if id == UNREADABLE else as_text(names[id]) for id, _ in answers],
        "score": ["" if id == UNREADABLE else f"{score:.6f}" for id, score in answers],
    }
    if (by_class := predictions.by_class) and by_class.target.cutoffs is not None:
        columns["over_threshold"] = joined(by_class.raised)
    return columns


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS) else cell
