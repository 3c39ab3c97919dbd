import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

from toolkit import ConfigError, build_model

from support.overfit import assert_overfits

SHARED = {"alpha": 4, "beta": 4, "width_per_group": 8}


def config(head=None, **backbone):
    sizes = {"num_classes": 3, "num_frames": 8, "crop_size": 32, "dropout_rate": 0}
    return {
        "framework": "Recognizer3D",
        "backbone": {"name": "ResNetSlowFast", **SHARED, **backbone},
        "head": {"name": "SlowFastHead", **SHARED, **sizes, **(head or {})},
    }


def pathways(frames=8, side=32):
    fast = paddle.to_tensor(np.random.default_rng(0).normal(size=(2, 3, frames, side, side)).astype("float32"))
    return [fast[:, :, ::4], fast]


@pytest.fixture(scope="module")
def model():
    paddle.seed(0)
    model = build_model(config())
    model.head.projection.weight.set_value(paddle.randn(model.head.projection.weight.shape))
    model.eval()
    return model


def test_overfits():
    assert_overfits(config(), (3, 2, 32, 32), (3, 8, 32, 32), lr=3e-3)


def test_the_validation_loss_is_of_logits_and_the_test_gives_probabilities(model):
    probabilities = model(pathways(), mode="test").numpy()
    loss = model([*pathways(), paddle.to_tensor([[0], [2]])], mode="valid")["loss"]
    assert model.returns_probabilities
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(float(loss), -np.log(probabilities[[0, 1], [0, 2]]).mean(), rtol=1e-4)


def test_a_larger_input_averages_the_probabilities_of_each_window(model):
    features = model.backbone(pathways(side=64))
    windows = [[x[..., row : row + 1, column : column + 1] for x in features] for row in (0, 1) for column in (0, 1)]
    expected = sum(F.softmax(model.head(window)) for window in windows) / 4
    np.testing.assert_allclose(model(pathways(side=64), mode="test").numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize(("frames", "side"), [(4, 24), (16, 48), (10, 32)])
def test_takes_other_shapes(model, frames, side):
    assert model(pathways(frames, side), mode="test").shape == [2, 3]


def test_parts_that_disagree_are_named(model):
    slow, fast = pathways()
    with pytest.raises(ConfigError, match="Give PackOutput the same alpha"):
        model([slow[:, :, :1], fast], mode="test")
    with pytest.raises(ConfigError, match="the same width_per_group and beta"):
        build_model(config(head={"beta": 8}))([slow, fast], mode="test")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bn_norm_type": "sub_batchnorm"}, "--multigrid"),
        ({"beta": 3}, "multiple of beta"),
        ({"fusion_kernel_sz": 4}, "odd"),
        ({"num_pathways": 1}, "num_pathways"),
    ],
)
def test_what_cannot_be_built_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        build_model(config(**arguments))
