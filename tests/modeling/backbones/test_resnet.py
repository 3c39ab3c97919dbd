import numpy as np
import paddle
import pytest

from toolkit import BACKBONES, ConfigError
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits
from support.resnets import noise, resnet_config, scores, tiny_resnet


@pytest.mark.parametrize(
    ("name", "depth", "published"),  # With the 1000-class layer, as torchvision and timm count them.
    [
        ("ResNet", 18, 11_689_512),
        ("ResNet", 34, 21_797_672),
        ("ResNet", 50, 25_557_032),
        ("ResNetTSM", 101, 44_549_160),
        ("ResNet", 152, 60_192_808),
        ("ResNetD", 50, 25_576_264),
        ("ResNeXt", 50, 25_028_904),
    ],
)
def test_has_the_published_size(name, depth, published):
    with paddle.LazyGuard():
        net = BACKBONES.build({"name": name, "depth": depth})
    learnt = sum(np.prod(parameter.shape) for parameter in net.parameters() if not parameter.stop_gradient)
    assert learnt + 1000 * (net.out_channels + 1) == published


@pytest.mark.parametrize(
    ("name", "head", "options"),
    [
        ("ResNet", "TSNHead", {}),
        ("ResNetTSM", "TSMHead", {}),
        ("ResNetTweaksTSM", "ppTSMHead", {"depth": 50}),
        ("ResNetTweaksTSN", "ppTSNHead", {"depth": 50}),
        ("ResNetD", "ImageHead", {}),
        ("ResNeXt", "ImageHead", {"depth": 50, "groups": 2}),
    ],
)
def test_overfits(name, head, options):
    assert_overfits(resnet_config(name, head, **options), (4, 3, 16, 16))


def test_nhwc_gives_the_scores_of_nchw():
    x = noise(2, 4, 3, 16, 20)
    last = scores(tiny_resnet(data_format="NHWC"), x.transpose([0, 1, 3, 4, 2]))
    np.testing.assert_allclose(last, scores(tiny_resnet(), x), atol=1e-5)


@pytest.mark.parametrize(("ratio", "sees_order"), [(None, True), (0.125, True), (0, False)])
def test_only_the_shift_sees_the_order_of_frames(ratio, sees_order):
    model, x = tiny_resnet(shift_ratio=ratio), noise(1, 4, 3, 16, 16)
    assert np.allclose(scores(model, x), scores(model, x.flip(1)), atol=1e-5) != sees_order


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_short_clips_stay_apart(frames):
    model, x = tiny_resnet(num_seg=frames), noise(2, frames, 3, 16, 16)
    np.testing.assert_allclose(scores(model, x)[1:], scores(model, x[1:]), atol=1e-5)


def test_multigrid_keeps_the_shifted_share():
    model, x = tiny_resnet(num_seg=8), noise(2, 4, 3, 16, 16)
    model.set_clip_frames(4)
    np.testing.assert_array_equal(scores(model, x), scores(tiny_resnet(num_seg=4, shift_ratio=1 / 8), x))


def test_frozen_stages_keep_their_weights_and_statistics():
    model = tiny_resnet(frozen_stages=1)
    before = state_arrays(model)
    model.train()
    model([noise(2, 4, 3, 16, 16), paddle.to_tensor([[0], [1]])], mode="train")["loss"].backward()
    paddle.optimizer.SGD(0.1, model.parameters()).step()
    for name, value in state_arrays(model).items():
        assert np.array_equal(value, before[name]) == name.startswith(("backbone.conv.", "backbone.res2")), name


def test_learning_rate_factors_go_by_stage():
    net = tiny_resnet("ResNetTweaksTSN", lr_mult_list=[0.1, 0.2, 0.3, 1, 1]).backbone
    layers = net.conv1_2, net.bb_0_0.conv0, net.bb_1_0.short
    assert [layer._conv.weight.optimize_attr["learning_rate"] for layer in layers] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"depth": 20}, "18, 34, 50"), ({"groups": 2}, "need bottleneck"), ({"shift_ratio": 0.5}, "shift_ratio")],
)
def test_refuses_impossible_arguments(options, message):
    with pytest.raises(ConfigError, match=message):
        tiny_resnet(**options)
