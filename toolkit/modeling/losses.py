"""Losses, and the soft target that label smoothing and mixing share."""

from collections.abc import Sequence
from typing import Any, Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import NonNegativeFloat, PositiveFloat

from toolkit.errors import ConfigError, DataError
from toolkit.registry import LOSSES


def soft_target(labels: Sequence[Tensor], num_classes: int) -> Tensor:
    """`[N, classes]` from `[label]` or `[label_a, label_b, lam]`. A row sums to 1, or to 0 for padding (label -1)."""
    if len(labels) == 1:
        return _one_hot(labels[0], num_classes)
    if len(labels) != 3:
        raise DataError(f"A loss needs [label] or [label_a, label_b, lam] after the inputs, not {len(labels)} tensors.")
    share = labels[2].astype("float32").reshape([-1, 1])
    return share * _one_hot(labels[0], num_classes) + (1 - share) * _one_hot(labels[1], num_classes)


def smoothed(target: Tensor, epsilon: float) -> Tensor:
    return (1 - epsilon) * target + epsilon * target.mean(axis=1, keepdim=True) if epsilon else target


def _one_hot(label: Tensor, num_classes: int) -> Tensor:
    label = label.astype("int64").reshape([-1, 1])
    return F.one_hot(label.clip(min=0).reshape([-1]), num_classes) * (label >= 0).astype("float32")


class BaseWeightedLoss(nn.Layer):
    """`_forward`, times `loss_weight`."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def _forward(self, *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._forward(*args, **kwargs) * self.loss_weight


@LOSSES.register()
class CrossEntropyLoss(BaseWeightedLoss):
    """The mean over real samples. `class_weight` multiplies each class's term."""

    def __init__(self, loss_weight: float = 1.0, class_weight: list[NonNegativeFloat] | None = None) -> None:
        super().__init__(loss_weight)
        self.class_weight = class_weight

    def _forward(self, scores: Tensor, labels: Tensor, soft_label: bool = False) -> Tensor:
        classes = scores.shape[-1]
        target = labels if soft_label else soft_target([labels], classes)
        terms = -target * F.log_softmax(scores.astype("float32"), axis=-1)
        if self.class_weight is not None:
            if len(self.class_weight) != classes:
                raise ConfigError(
                    f"class_weight has {len(self.class_weight)} numbers; give one for each of the {classes} classes."
                )
            terms = terms * paddle.to_tensor(self.class_weight, dtype="float32")
        return terms.sum() / target.sum().clip(min=1.0)


@LOSSES.register()
class DistillationCELoss(BaseWeightedLoss):
    """Cross-entropy of one model's scores against `GroundTruth`."""

    def _forward(self, scores: Tensor, labels: Sequence[Tensor]) -> Tensor:
        target = soft_target(labels, scores.shape[-1])
        return -(target * F.log_softmax(scores.astype("float32"), axis=-1)).sum() / target.sum().clip(min=1.0)


@LOSSES.register()
class DistillationDMLLoss(BaseWeightedLoss):
    """Deep mutual learning (Zhang et al., 2018): the mean of both KL divergences between two models' outputs."""

    def __init__(
        self,
        act: Literal["softmax", "sigmoid"] | None = "softmax",
        eps: PositiveFloat = 1e-12,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(loss_weight)
        self.act, self.eps = act, eps

    def _forward(self, first: Tensor, second: Tensor) -> Tensor:
        p, q = first.astype("float32"), second.astype("float32")
        if self.act:
            p, q = getattr(F, self.act)(p), getattr(F, self.act)(q)
        return ((p - q) * (paddle.log(p + self.eps) - paddle.log(q + self.eps))).sum(axis=-1).mean() / 2
