import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

from toolkit import LOSSES, BaseHead, ConfigError
from toolkit.modeling.paddlevideo import BaseWeightedLoss
from toolkit.runtime import ranks

from support.resnets import noise


@LOSSES.register()
class UsersCrossEntropy(BaseWeightedLoss):
    def _forward(self, score, labels, **kwargs):
        return F.cross_entropy(score, labels, **kwargs)


either_loss = pytest.mark.parametrize("loss_cfg", [None, {"name": "UsersCrossEntropy"}])


def column(*values):
    return paddle.to_tensor(values).reshape([-1, 1])


def numbers(result):
    return {name: float(value) for name, value in result.items()}


@either_loss
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_plain_smoothed_and_mixed_losses_are_paddles(loss_cfg, epsilon):
    head, x, a, b = BaseHead(7, 1, loss_cfg, epsilon), noise(3, 7), column(0, 6, 2), column(1, 6, 5)
    loss_a, loss_b = (
        float(F.cross_entropy(x, F.label_smooth(F.one_hot(y[:, 0], 7), epsilon=epsilon), soft_label=True))
        for y in (a, b)
    )
    assert float(head.loss(x, [a])["loss"]) == pytest.approx(loss_a)
    assert float(head.loss(x, [a, b, column(0.3, 0.3, 0.3)])["loss"]) == pytest.approx(0.3 * loss_a + 0.7 * loss_b)
    assert float(head.loss(x, [a], valid_mode=True)["loss"]) == pytest.approx(float(F.cross_entropy(x, a)))


@pytest.mark.parametrize("classes", [2, 3, 5, 6, 20])
def test_top1_and_top5_for_any_class_count(classes):
    x, labels = noise(40, classes), np.arange(40) % classes
    place = (x.numpy() > x.numpy()[np.arange(40), labels, None]).sum(axis=1)
    result = numbers(BaseHead(classes).loss(x, [column(*labels.tolist())]))
    assert (result["top1"], result["top5"]) == pytest.approx(((place < 1).mean(), (place < 5).mean()))


def test_a_mixed_sample_counts_by_its_shares():
    result = BaseHead(2).loss(paddle.to_tensor([[1.0, 0], [1, 0]]), [column(0, 1), column(1, 0), column(0.9, 0.7)])
    assert float(result["top1"]) == pytest.approx((0.9 + 0.3) / 2)


def test_equal_scores_are_not_all_right():
    assert float(BaseHead(4).loss(paddle.zeros([4, 4]), [column(0, 1, 2, 3)])["top1"]) == 0.25


@either_loss
def test_padding_adds_nothing(loss_cfg):
    head, x = BaseHead(3, 1, loss_cfg, ls_eps=0.1), noise(3, 3)
    assert numbers(head.loss(x, [column(2, 0, -1)])) == pytest.approx(numbers(head.loss(x[:2], [column(2, 0)])))
    x.stop_gradient = False
    result = head.loss(x, [column(-1, -1, -1)])
    result["loss"].backward()
    assert numbers(result) == {"loss": 0, "top1": 0, "top5": 0}
    assert not x.grad.numpy().any()


def test_a_label_past_the_classes_is_not_taken_for_padding():
    with pytest.raises(ValueError):
        BaseHead(3).loss(noise(1, 3), [column(3)])


def test_ranks_add_counts_not_ratios(monkeypatch):
    other_rank = paddle.to_tensor([0.0, 3.0, 3.0])
    monkeypatch.setattr(ranks, "in_group", lambda: True)
    monkeypatch.setattr(paddle.distributed, "all_reduce", lambda counts: counts.add_(other_rank))
    assert float(BaseHead(2).loss(paddle.to_tensor([[1.0, 0]]), [column(0)])["top1"]) == 0.25


def test_the_loss_never_waits_for_a_value(monkeypatch):
    x, labels = noise(2, 6), [column(0, 1), column(1, 0), column(0.4, 0.4)]
    with monkeypatch.context() as patch:
        for method in ("numpy", "item", "tolist", "__bool__", "__float__", "__int__"):
            patch.setattr(paddle.Tensor, method, lambda *_: pytest.fail("read a tensor on the host"))
        result = BaseHead(6, ls_eps=0.1).loss(x, labels)
    assert float(result["loss"]) > 0


def test_class_weights_scale_each_class():
    x, head = noise(2, 2), BaseHead(2, loss_cfg={"name": "CrossEntropyLoss", "class_weight": [3, 0]})
    assert float(head.loss(x, [column(0, 1)])["loss"]) == pytest.approx(1.5 * float(F.cross_entropy(x[:1], column(0))))
    with pytest.raises(ConfigError, match="each of the 3 classes"):
        head.loss(noise(2, 3), [column(0, 1)])


@pytest.mark.parametrize("loss", ["CrossEntropyLoss", "DistillationCELoss"])
def test_the_loss_and_its_gradient_are_exact_without_paddles_quadratic_log_softmax(monkeypatch, loss):
    monkeypatch.setattr(F, "log_softmax", lambda *_, **__: pytest.fail("quadratic in the number of classes"))
    x = paddle.to_tensor([[1e6, 1e6 + 1, -np.inf], [0, 200, 0]], stop_gradient=False)
    labels = column(0, 2)
    value = LOSSES.get(loss)()(x, labels if loss == "CrossEntropyLoss" else [labels])
    value.backward()
    first = 1 / (1 + np.e)
    assert float(value) == pytest.approx((200 - np.log(first)) / 2)
    np.testing.assert_allclose(2 * x.grad.numpy(), [[first - 1, 1 - first, 0], [0, 1, -1]], atol=1e-6)


@pytest.mark.parametrize("score", [np.nan, np.inf])
def test_a_broken_score_gives_no_finite_loss(score):
    assert not np.isfinite(float(BaseHead(2).loss(paddle.to_tensor([[0, score]]), [column(0)])["loss"]))


def test_loss_weight_scales_a_users_loss():
    x, labels = noise(2, 3), column(0, 1)
    assert float(UsersCrossEntropy(0.25)(x, labels)) == pytest.approx(float(F.cross_entropy(x, labels)) / 4)
