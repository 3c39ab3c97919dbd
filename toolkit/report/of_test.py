"""test/report.html."""

from functools import partial
from pathlib import Path

from toolkit.config.node import Config
from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.report.of_run import curves
from toolkit.report.page import Markup, tag, tile, write_page
from toolkit.report.sections import Part, accuracy_tiles, evaluation_parts


def write_test_report(cfg: Config, dataset: Dataset, evaluation: Evaluation, weights: str = "") -> None:
    def headline() -> Markup:
        loss = tile("Loss", f"{evaluation.loss:.3f}", "mean cross-entropy")
        return tag("div", *accuracy_tiles(evaluation, "Top-1 accuracy"), loss, class_="tiles")

    run = Path(cfg.output_dir)
    # The folder's history is that of these weights only if they come from it.
    progress: list[Part] = [partial(curves, run)] if weights and Path(weights).resolve().parent == run.resolve() else []
    parts: list[Part] = [headline, *evaluation_parts(dataset, evaluation), *progress]
    write_page(run / "test" / "report.html", f"{cfg.model_name}: test report", weights, parts)
