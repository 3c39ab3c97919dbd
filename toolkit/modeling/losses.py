"""Losses, and the soft target that label smoothing and mixing share."""

from collections.abc import Sequence
from typing import Any, Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import NonNegativeFloat, PositiveFloat

from toolkit.errors import ConfigError, DataError
from toolkit.modeling.layers import ACTIVATIONS
from toolkit.registry import LOSSES

_LOWEST_SCORE = -1e6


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


def cross_entropy(scores: Tensor, target: Tensor, class_weight: Tensor | float = 1.0) -> Tensor:
    """The mean over real samples. `F.log_softmax` is avoided: on a CPU it is quadratic in the number of classes."""
    scores = scores.astype("float32")
    # Large scores would lose their small differences, and a class masked with -inf would give 0 * inf.
    shifted = (scores - scores.detach().max(axis=-1, keepdim=True)).clip(min=_LOWEST_SCORE)
    surprise = paddle.logsumexp(shifted, axis=-1, keepdim=True) - shifted
    return (target * surprise * class_weight).sum() / target.sum().clip(min=1.0)


def _one_hot(label: Tensor, num_classes: int) -> Tensor:
    label = label.astype("int64").reshape([-1, 1])
    return F.one_hot(label.clip(min=0).reshape([-1]), num_classes) * (label >= 0).astype("float32")


class BaseWeightedLoss(nn.Layer):
    """The base of a loss written for PaddleVideo. A subclass writes `_forward`.

    Args:
        loss_weight: This loss's share where several are added up.

    Example:
        >>> class Hinge(BaseWeightedLoss):
        ...     def _forward(self, scores, labels, soft_label=False): ...
    """

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def _forward(self, *inputs: Any, **options: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        unweighted = self._forward(*inputs, **options)
        return unweighted if self.loss_weight == 1 else self.loss_weight * unweighted


@LOSSES.register()
class CrossEntropyLoss(BaseWeightedLoss):
    """The mean over real samples. `class_weight` multiplies each class's term."""

    def __init__(self, loss_weight: float = 1.0, class_weight: list[NonNegativeFloat] | None = None) -> None:
        super().__init__(loss_weight)
        self.class_weight = class_weight

    def _forward(self, scores: Tensor, labels: Tensor, soft_label: bool = False) -> Tensor:
        classes = scores.shape[-1]
        target = labels if soft_label else soft_target([labels], classes)
        if self.class_weight is None:
            return cross_entropy(scores, target)
        if len(self.class_weight) != classes:
            raise ConfigError(
                f"class_weight has {len(self.class_weight)} numbers; give one for each of the {classes} classes."
            )
        return cross_entropy(scores, target, paddle.to_tensor(self.class_weight, dtype="float32"))


@LOSSES.register()
class DistillationCELoss(BaseWeightedLoss):
    """Cross-entropy of one model's scores against `GroundTruth`."""

    def _forward(self, scores: Tensor, labels: Sequence[Tensor]) -> Tensor:
        return cross_entropy(scores, soft_target(labels, scores.shape[-1]))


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
            p, q = ACTIVATIONS[self.act](p), ACTIVATIONS[self.act](q)
        return ((p - q) * (paddle.log(p + self.eps) - paddle.log(q + self.eps))).sum(axis=-1).mean() / 2
