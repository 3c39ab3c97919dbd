"""What every head shares: its loss and its accuracy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from toolkit.modeling.argument_types import ClassCount, Rate
from toolkit.modeling.losses import (
    BinaryCrossEntropyLoss,
    CrossEntropyLoss,
    has_several,
    is_real,
    smoothed,
    soft_target,
)
from toolkit.registry import HEADS, LOSSES
from toolkit.runtime import ranks
from toolkit.target import Target

_is_alone = False


class BaseHead(nn.Layer):
    """Subclasses write `forward`, which returns logits `[N, classes]`.

    A head whose test output is not its logits also writes `probabilities`, with the arguments of `forward`.

    Args:
        num_classes: The number of logits.
        in_channels: The number of channels that the backbone gives.
        loss_cfg: A section that names the loss. The default is cross-entropy, which is binary for several labels.
        ls_eps: The share of each training label that is spread over all classes, or over yes and no for several labels.

    Example:
        >>> class MeanHead(BaseHead):
        ...     def __init__(self, num_classes, in_channels, **kwargs):
        ...         super().__init__(num_classes, in_channels, **kwargs)
        ...         self.fc = paddle.nn.Linear(in_channels, num_classes)
        ...     def forward(self, x, num_seg):
        ...         return self.fc(x.mean([2, 3]).reshape([-1, num_seg, self.in_channels]).mean(1))
    """

    def __init__(
        self,
        num_classes: ClassCount | None = None,
        in_channels: PositiveInt | None = None,
        loss_cfg: dict[str, Any] | None = None,
        ls_eps: Rate = 0.0,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.in_channels = in_channels
        self.loss_func = LOSSES.build(loss_cfg or {"name": Target.loss}, where="MODEL.head.loss_cfg")
        self.ls_eps = ls_eps

    def loss(
        self, scores: Tensor, labels: Sequence[Tensor], valid_mode: bool = False, if_top5: bool = True, **options: Any
    ) -> dict[str, Tensor]:
        """This rank's mean `loss`, and `top1` and `top5` over all ranks, for `[label]` or `[label_a, label_b, lam]`.

        Under `counting_alone`, as in the training loop on CPUs, they are of this rank.
        """
        target = soft_target(labels, scores.shape[-1])
        epsilon = 0.0 if valid_mode else self.ls_eps
        if has_several(labels):
            loss = self._binary_loss(scores, (1 - epsilon) * target + epsilon / 2, is_real(labels), options)
        elif type(self.loss_func) is CrossEntropyLoss:
            loss = self.loss_func(scores, smoothed(target, epsilon), soft_label=True)
        else:
            loss = self._loss_by_label(scores, labels, epsilon, options)
        top1, top5 = accuracy(scores, target)
        return {"loss": loss, "top1": top1, "top5": top5} if if_top5 else {"loss": loss, "top1": top1}

    def _binary_loss(self, scores: Tensor, target: Tensor, real: Tensor, options: dict[str, Any]) -> Tensor:
        """A user's loss sees the real samples only, with their smoothed and mixed rows."""
        loss = self.loss_func
        if type(loss) is CrossEntropyLoss:
            loss = BinaryCrossEntropyLoss(loss.loss_weight, loss.class_weight)
        if type(loss) is BinaryCrossEntropyLoss:
            return loss(scores, target * real + (real - 1))
        rows = paddle.nonzero(real.reshape([-1])).reshape([-1])
        if rows.shape[0] == 0:
            return scores.sum() * 0
        return loss(scores.index_select(rows), target.index_select(rows), soft_label=True, **options)

    def _loss_by_label(
        self, scores: Tensor, labels: Sequence[Tensor], epsilon: float, options: dict[str, Any]
    ) -> Tensor:
        """A user's loss may be neither linear in its target nor aware of padding, so it sees real, unmixed labels."""
        real = paddle.nonzero(labels[0].reshape([-1]) >= 0).reshape([-1])
        if real.shape[0] == 0:
            return scores.sum() * 0
        scores = scores.index_select(real)
        losses = []
        for label in labels[:2]:
            label = label.reshape([-1, 1]).index_select(real)
            if epsilon:
                target = smoothed(soft_target([label], scores.shape[-1]), epsilon)
                losses.append(self.loss_func(scores, target, soft_label=True, **options))
            else:
                losses.append(self.loss_func(scores, label, **options))
        if len(losses) == 1:
            return losses[0]
        share = labels[2].astype("float32").mean()
        return share * losses[0] + (1 - share) * losses[1]


@contextmanager
def counting_alone() -> Iterator[None]:
    """`accuracy` covers only this rank's samples, and does not wait for the others, which may have no head."""
    global _is_alone
    _is_alone = True
    try:
        yield
    finally:
        _is_alone = False


def accuracy(scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Top-1 and top-5 of all ranks' real samples. A mixed sample counts for each label by that label's share.

    With several labels, it is the share of the samples with any label that have one among their best classes.
    """
    _, best = paddle.topk(scores.detach().astype("float32"), min(5, scores.shape[-1]), axis=1)
    credit = paddle.index_sample(target, best)
    counts = [credit[:, 0].sum(), credit.sum(axis=1).clip(max=1.0).sum(), target.sum(axis=1).clip(max=1.0).sum()]
    # Sums over a sharded tensor already cover every rank, and stacking them would keep only this rank's part.
    if ranks.in_group() and not (_is_alone or target.is_dist()):
        counts = paddle.stack(counts)
        paddle.distributed.all_reduce(counts)
    samples = counts[2].clip(min=1.0)
    return counts[0] / samples, counts[1] / samples


@HEADS.register()
class MoViNetHead(BaseHead):
    """Passes on the scores of a backbone that has its own classifier."""

    def __init__(self, loss_cfg: dict[str, Any] | None = None, ls_eps: Rate = 0.0) -> None:
        super().__init__(loss_cfg=loss_cfg, ls_eps=ls_eps)

    def forward(self, x: Tensor, num_seg: int | None = None) -> Tensor:
        return x
