"""What a metric is, and how a config names one."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from toolkit.errors import ConfigError
from toolkit.registry import METRIC
from toolkit.target import Target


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
    """Make a fresh metric.

    Args:
        cfg: A METRIC section. The default is top-1 and top-5 accuracy.
        class_names: Given to a constructor that names `class_names` or `num_classes`.

    Example:
        >>> metric = build_metric({"name": "CenterCropMetric", "topk": [1, 3]})
        >>> metric.update(labels, probabilities.argmax(axis=1), probabilities)
        >>> metric.result()["top3"]
    """
    section = cfg or {"name": Target.metric}
    offered = {} if class_names is None else {"class_names": list(class_names), "num_classes": len(class_names)}
    metric = METRIC.build(section, where="METRIC", offered=offered)
    if not isinstance(metric, Metric):
        raise ConfigError(
            f"METRIC: {section['name']} needs the methods update(labels, predicted, probabilities) and result(). "
            "docs/evaluation.md has an example."
        )
    return metric
