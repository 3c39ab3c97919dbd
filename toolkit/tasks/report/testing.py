"""test/report.html."""

from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.tasks.evaluate import Evaluation
from toolkit.tasks.report.page import Markup, tag, tile, write_page
from toolkit.tasks.report.sections import accuracy_tiles, evaluation_parts


def write_test_report(cfg: Config, dataset: Any, evaluation: Evaluation, weights: str = "") -> None:
    def headline() -> Markup:
        loss = tile("Loss", f"{evaluation.loss:.3f}", "mean cross-entropy")
        return tag("div", *accuracy_tiles(evaluation, "Top-1 accuracy"), loss, class_="tiles")

    parts = [headline, *evaluation_parts(dataset, evaluation)]
    write_page(Path(cfg.output_dir, "test", "report.html"), f"{cfg.model_name}: test report", weights, parts)
