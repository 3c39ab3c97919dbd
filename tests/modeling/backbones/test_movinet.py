import numpy as np
import paddle
import pytest

from toolkit import ConfigError, build_model
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits


def config(**arguments):
    backbone = {"name": "MoViNet", "num_classes": 3, "hidden_dim": 32, "causal": False, **arguments}
    return {"framework": "MoViNetRecognizerFrame", "backbone": backbone, "head": {"name": "MoViNetHead"}}


def test_overfits():
    assert_overfits(config(), (2, 3, 32, 32), lr=3e-3)


@pytest.mark.parametrize("conv_type", ["3d", "2plus1d"])
@pytest.mark.parametrize("causal", [True, False])
def test_only_a_causal_net_is_blind_to_later_frames(causal, conv_type):
    paddle.seed(0)
    net = build_model(config(causal=causal, conv_type=conv_type)).backbone
    net.eval()
    clip = paddle.randn([1, 3, 4, 32, 32])
    with paddle.no_grad():
        whole, start = (net.blocks(net.conv1(x)).numpy() for x in (clip, clip[:, :, :2]))
    assert np.allclose(whole[:, :, :2], start, rtol=0, atol=1e-5 * np.ptp(start)) == causal


def test_frames_that_are_too_small_are_refused():
    model = build_model(config())
    assert model([paddle.randn([2, 1, 3, 25, 25])], mode="test").shape == [2, 3]
    with pytest.raises(ConfigError, match="at least 25"):
        model([paddle.randn([2, 1, 3, 25, 24])], mode="test")


def test_a_checkpoint_for_other_classes_starts_all_but_the_classifier(tmp_path):
    trained = state_arrays(build_model(config(num_classes=5)))
    paddle.save(trained, path := str(tmp_path / "movinet.pdparams"))
    model = build_model(config(pretrained=path))
    differing = [key for key, array in state_arrays(model).items() if not np.array_equal(array, trained[key])]
    assert differing == model.classifier_names()
    assert model.num_classes == 3
    assert model.embed([paddle.randn([2, 2, 3, 32, 32])]).shape == [2, 32]
