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
from toolkit.runtime.transfer import to_device

_LOWEST_SCORE = -1e6


def soft_target(labels: Sequence[Tensor], num_classes: int) -> Tensor:
    """`[N, classes]` from `[label]` or `[label_a, label_b, lam]`. A row is all 0 for padding (label -1).

    With one label for each sample, the other rows sum to 1.
    """
    if len(labels) == 1:
        return _one_hot(labels[0], num_classes)
    if len(labels) != 3:
        raise DataError(f"A loss needs [label] or [label_a, label_b, lam] after the inputs, not {len(labels)} tensors.")
    share = labels[2].astype("float32").reshape([-1, 1])
    return share * _one_hot(labels[0], num_classes) + (1 - share) * _one_hot(labels[1], num_classes)


def has_several(labels: Sequence[Tensor]) -> bool:
    """Whether a label is a row of 0 and 1, and not a class id."""
    return len(labels[0].shape) == 2 and labels[0].shape[1] > 1


def is_real(labels: Sequence[Tensor]) -> Tensor:
    """`[N, 1]`: 1 for a sample, and 0 for padding."""
    return (labels[0].reshape([labels[0].shape[0], -1])[:, :1] >= 0).astype("float32")


def smoothed(target: Tensor, epsilon: float) -> Tensor:
    return (1 - epsilon) * target + epsilon * target.mean(axis=1, keepdim=True) if epsilon else target


def cross_entropy(scores: Tensor, target: Tensor, class_weight: Tensor | float = 1.0) -> Tensor:
    """The mean over real samples. `F.log_softmax` is avoided: on a CPU it is quadratic in the number of classes."""
    scores = scores.astype("float32")
    # Large scores would lose their small differences, and a class masked with -inf would give 0 * inf.
    shifted = (scores - scores.detach().max(axis=-1, keepdim=True)).clip(min=_LOWEST_SCORE)
    surprise = paddle.logsumexp(shifted, axis=-1, keepdim=True) - shifted
    return (target * surprise * class_weight).sum() / target.sum().clip(min=1.0)


def binary_cross_entropy(
    scores: Tensor, target: Tensor, real: Tensor, class_weight: Tensor | float = 1.0, pos_weight: Tensor | float = 1.0
) -> Tensor:
    """The sum over classes, which pulls on a logit as hard as cross-entropy does, and the mean over real samples."""
    scores = scores.astype("float32")
    terms = pos_weight * target * F.softplus(-scores) + (1 - target) * F.softplus(scores)
    return (terms * class_weight * real).sum() / real.sum().clip(min=1.0)


def _one_hot(label: Tensor, num_classes: int) -> Tensor:
    if has_several([label]):
        if label.shape[1] != num_classes:
            raise DataError(f"The labels have {label.shape[1]} classes, but the model has {num_classes}.")
        return label.astype("float32").clip(min=0.0)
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
    """The mean over real samples. `class_weight` multiplies each class's term. Several labels make it binary."""

    def __init__(self, loss_weight: float = 1.0, class_weight: list[NonNegativeFloat] | None = None) -> None:
        super().__init__(loss_weight)
        self.class_weight = class_weight

    def _forward(self, scores: Tensor, labels: Tensor, soft_label: bool = False) -> Tensor:
        classes = scores.shape[-1]
        weight = _by_class("class_weight", self.class_weight, classes)
        return cross_entropy(scores, labels if soft_label else soft_target([labels], classes), weight)


@LOSSES.register()
class BinaryCrossEntropyLoss(CrossEntropyLoss):
    """For several labels. `pos_weight` multiplies each class's term for the samples that have it."""

    def __init__(
        self,
        loss_weight: float = 1.0,
        class_weight: list[NonNegativeFloat] | None = None,
        pos_weight: list[NonNegativeFloat] | None = None,
    ) -> None:
        super().__init__(loss_weight, class_weight)
        self.pos_weight = pos_weight

    def _forward(self, scores: Tensor, labels: Tensor, soft_label: bool = False) -> Tensor:
        classes = scores.shape[-1]
        weights = (
            _by_class("class_weight", self.class_weight, classes),
            _by_class("pos_weight", self.pos_weight, classes),
        )
        return binary_cross_entropy(scores, soft_target([labels], classes), is_real([labels]), *weights)


def _by_class(key: str, weights: list[float] | None, classes: int) -> Tensor | float:
    if weights is None:
        return 1.0
    if len(weights) != classes:
        raise ConfigError(f"{key} has {len(weights)} numbers; give one for each of the {classes} classes.")
    return to_device(weights, dtype="float32")


@LOSSES.register()
class DistillationCELoss(BaseWeightedLoss):
    """Cross-entropy of one model's scores against `GroundTruth`."""

    def _forward(self, scores: Tensor, labels: Sequence[Tensor]) -> Tensor:
        target = soft_target(labels, scores.shape[-1])
        return (
            binary_cross_entropy(scores, target, is_real(labels))
            if has_several(labels)
            else cross_entropy(scores, target)
        )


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
