"""A test set that has no labels: the class of each sample, as the table that competitions ask for."""

import csv
import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.node import Config
from toolkit.errors import JobError, WeightsError
from toolkit.inference.engine import Engine
from toolkit.inference.evaluate import batch_size_of
from toolkit.loader.batch import Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import check_unreadable
from toolkit.runs.tested import TEST_RESULTS
from toolkit.runtime import ranks
from toolkit.runtime.files import atomic_write
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)


def write_submission(engine: Engine, cfg: Config, dataset: Dataset) -> dict[str, Any]:
    """Write test/submission.csv, and a copy at METRIC.out_file. An unreadable sample has a row without a class."""
    paths = [Path(cfg.output_dir, "test", "submission.csv")]
    paths += [Path(copy).expanduser()] if (copy := cfg.METRIC.get("out_file")) else []
    summary: dict[str, Any] = {"samples": len(dataset), "submission": str(paths[-1])}
    if ranks.rank():
        return summary
    classes, failures = _classes(engine, cfg, dataset)
    rows = [("sample_index", "predict_category"), *((index, classes.get(index, "")) for index in range(len(dataset)))]
    try:
        for name in TEST_RESULTS:  # They would pass for this test's.
            Path(cfg.output_dir, name).unlink(missing_ok=True)
        for path in paths:
            with atomic_write(path, "w") as file:
                csv.writer(file).writerows(rows)
    except OSError as error:
        raise JobError(
            f"Could not write {error.filename}: {error.strerror}. Change output_dir or METRIC.out_file."
        ) from error
    return summary | {"unreadable": [failure.path for failure in failures]}


def _classes(engine: Engine, cfg: Config, dataset: Dataset) -> tuple[dict[int, int], list[Failure]]:
    classes: dict[int, int] = {}
    failures: list[Failure] = []
    with closing(build_dataloader(dataset, batch_size_of(cfg, "test"), cfg.DATASET.num_workers)) as loader:
        for batch in loader:
            failures += batch.failures
            check_unreadable(cfg, failures, len(dataset), "test")
            for failure in batch.failures:
                log.warning("%s gets no class: %s", printable(failure.path), printable(failure.reason))
            scores = engine.probabilities(batch.pixels, batch.inputs) if len(batch) else np.zeros(0)
            for index, row in zip(batch.indices.tolist(), scores, strict=True):
                if not np.isfinite(row).all():
                    raise WeightsError(f"The model's scores for {dataset.path(index)} are NaN or infinite.")
                classes[index] = int(row.argmax())
    return classes, failures
