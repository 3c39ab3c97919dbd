"""A run's `test/`. A test takes no lock, so that it can run during training, and a new run may begin under it."""

import logging
import shutil
from pathlib import Path

log = logging.getLogger(__name__)

TEST_RESULTS = (
    "test/report.html",
    "test/metrics.json",
    "test/predictions.csv",
    "test/submission.csv",
    "test/probabilities.csv",
)
COMPARISON_RESULTS = ("comparison/report.html", "comparison/comparison.json", "comparison/samples.csv")


def earlier_runs(run: Path) -> set[Path]:
    return set(run.glob("previous/[0-9]*"))


def keep_with_their_run(run: Path, known: set[Path]) -> Path:
    """The folder of the test's results. They follow their run if that was moved aside since `known` was listed."""
    if not (moved := earlier_runs(run) - known):
        return run / "test"
    (folder := min(moved) / "test").mkdir(exist_ok=True)
    for file in (run / name for name in TEST_RESULTS):
        if file.exists():
            shutil.move(file, folder / file.name)
    log.warning("Another training began in %s during this test, so the results go with the earlier run.", run)
    return folder
