"""What a metric is, and how a config names one."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from toolkit.errors import ConfigError
from toolkit.registry import METRIC


@runtime_checkable
class Metric(Protocol):
    """Sees every sample once, in list order, whatever the batch size and the number of views and ranks."""

    def update(self, labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        """Take `[N]` true and predicted ids and `[N, classes]` probabilities.

        An unreadable sample has `predicted` -1 and probabilities of 0.
        """

    def result(self) -> Mapping[str, Any]:
        """Named values that JSON can hold."""


def build_metric(cfg: Mapping[str, Any] | None = None, class_names: Sequence[str] | None = None) -> Metric:
    """A fresh metric. One whose constructor names `class_names` or `num_classes` is given them."""
    section = cfg or {"name": "CenterCropMetric"}
    offered = {} if class_names is None else {"class_names": list(class_names), "num_classes": len(class_names)}
    metric = METRIC.build(section, where="METRIC", offered=offered)
    if not isinstance(metric, Metric):
        raise ConfigError(
            f"METRIC: {section['name']} needs the methods update(labels, predicted, probabilities) and result(). "
            "docs/evaluation.md has an example."
        )
    return metric
