import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

from toolkit import BaseHead

SCORES = paddle.to_tensor([[2.0, -1, 0.5], [-90, 3, 90], [1, 1, 1]])
LABELS = paddle.to_tensor([[1.0, 0, 1], [0, 1, 0], [-1, -1, -1]])


@pytest.mark.parametrize("loss", [None, {"name": "BinaryCrossEntropyLoss", "pos_weight": [1, 2, 3]}])
def test_the_loss_is_binary_with_smoothing_and_mixing_and_without_padding(loss):
    other, share = LABELS[[1, 0, 2]], paddle.full([3, 1], 0.75)
    found = BaseHead(3, loss_cfg=loss, ls_eps=0.2).loss(SCORES, [LABELS, other, share])
    target = 0.8 * (0.75 * LABELS + 0.25 * other)[:2] + 0.1
    scores, weight = SCORES[:2].astype("float64"), np.array(loss["pos_weight"]) if loss else 1
    terms = -(
        weight * target.numpy() * F.log_sigmoid(scores).numpy() + (1 - target.numpy()) * F.log_sigmoid(-scores).numpy()
    )
    assert float(found["loss"]) == pytest.approx(terms.sum() / 2, rel=1e-5)
    assert float(found["top1"]) == pytest.approx((0.75 + 0.25) / 2)
