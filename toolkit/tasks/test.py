"""--test: score trained weights on the test split."""

import logging
import os
from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.config.resolve import resolve
from toolkit.errors import ConfigError, JobError
from toolkit.exporting.compiled import fastest_scorer
from toolkit.inference.evaluate import Evaluation, evaluate
from toolkit.loader.splits import open_split, settle_classes
from toolkit.registry import TASKS
from toolkit.report.of_test import write_test_report
from toolkit.report.results import summary, write_results
from toolkit.runs.description import adopt_classes, adopt_held_out, trained_model
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.log import start_logging

log = logging.getLogger(__name__)


@TASKS.register()
@TASKS.register(name="test")
def test_model(cfg: Config, weights: str | os.PathLike[str]) -> dict[str, Any]:
    """Write `<output_dir>/test/`, print a summary, and return the content of its metrics.json."""
    if not weights:
        raise ConfigError("Testing needs trained weights. Give them with -w FILE.")
    resolve(cfg)
    start_logging(cfg.log_level)
    # Stored names come first: ids taken from the order of today's training list might mean other classes.
    adopt_classes(cfg, weights)
    adopt_held_out(cfg, weights)
    settle_classes(cfg)
    dataset = open_split(cfg, "test")
    model = trained_model(cfg, weights)
    ranks.join()
    with watchdog.watched():
        evaluation = evaluate(model, cfg, dataset, split="test", scorer=fastest_scorer(model, cfg, len(dataset)))
        if ranks.rank() == 0:
            _publish(cfg, dataset, evaluation, weights)
    return evaluation.metrics


# Its name would make pytest collect it from any test module that imports it.
test_model.__test__ = False  # type: ignore[attr-defined]


def _publish(cfg: Config, dataset: Any, evaluation: Evaluation, weights: str | os.PathLike[str]) -> None:
    print(summary(evaluation), flush=True)
    folder = Path(cfg.output_dir, "test")
    try:
        write_results(folder, dataset, evaluation)
    except OSError as error:
        raise JobError(f"Could not write to {folder}: {error.strerror}. Choose another: -o output_dir=DIR.") from error
    write_test_report(cfg, dataset, evaluation, os.fspath(weights))
    log.info("The metrics, predictions and report are in %s.", folder)
