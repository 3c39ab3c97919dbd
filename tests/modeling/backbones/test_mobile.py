"""MobileNetV2, MobileNetV3, PP-LCNetV2 and ShuffleNetV2."""

import numpy as np
import paddle
import pytest

from toolkit import ConfigError, WeightsError, build_model
from toolkit.modeling.backbones.lcnet import Block, Design
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits

SMALL_V3 = {"scale": 0.25, "class_expand": 32, "dropout_prob": 0}
SMALL_LCNET = SMALL_V3 | {"depths": [1, 1, 2, 2]}
# The image net's name, the video net's, and the arguments that shrink both.
FAMILIES = {
    "v2": ("MobileNetV2", "PPTSM_MobileNetV2", {"scale": 0.25}),
    "v3": ("MobileNetV3", "PPTSM_MobileNetV3", SMALL_V3 | {"size": "small"}),
    "lcnet": ("PPLCNetV2", "PPTSM_v2", SMALL_LCNET),
}


def config(name, **arguments):
    backbone = {"name": name, "class_num": 3, **arguments}
    return {"framework": "Recognizer2D", "backbone": backbone, "head": {"name": "MoViNetHead"}}


def video_config(family, **arguments):
    _, name, small = FAMILIES[family]
    attention = {"use_temporal_att": True} if family == "lcnet" else {}
    return config(name, num_seg=4, **small, **attention, **arguments)


def clips(*shape):
    return paddle.to_tensor(np.random.default_rng(0).normal(size=(*shape, 3, 32, 32)).astype("float32"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_video_net_overfits_and_sees_the_order_of_frames(family):
    model = assert_overfits(video_config(family), (4, 3, 32, 32))
    x = clips(2, 4)
    assert float((model([x], mode="test") - model([x.flip(1)], mode="test")).abs().max()) > 1e-2


def test_shufflenet_overfits():
    assert_overfits(config("ShuffleNetV2", scale=0.25), (1, 3, 64, 64))


@pytest.mark.parametrize("family", FAMILIES)
def test_clips_of_another_length_stay_apart(family):
    model = build_model(video_config(family))
    model.eval()
    for frames in (2, 6):
        model.set_clip_frames(frames)
        x = clips(2, frames)
        together, alone = model([x], mode="test").numpy(), model([x[1:]], mode="test").numpy()
        assert together.shape == (2, 3)
        np.testing.assert_allclose(together[1:], alone, atol=1e-4 * np.ptp(alone))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_image_checkpoint_starts_all_but_the_new_layers(family, tmp_path):
    name, _, small = FAMILIES[family]
    image = state_arrays(build_model(config(name, class_num=10, **small)).backbone)
    paddle.save(image, str(tmp_path / "image.pdparams"))
    video = state_arrays(build_model(video_config(family, pretrained=str(tmp_path / "image.pdparams"))).backbone)
    differing = {key.split(".")[0] for key in video if not np.array_equal(video[key], image.get(key))}
    assert differing == {"v2": {"out"}, "v3": {"fc"}, "lcnet": {"fc", "global_attention"}}[family]


def test_lcnet_reads_both_namings_of_its_stages_and_no_other_net(tmp_path):
    image = state_arrays(build_model(config("PPLCNetV2", **SMALL_LCNET)).backbone)
    early = {key.replace("stages.0", "stage1").replace("stages.3", "stage4"): image[key] for key in image}
    paddle.save(early, path := str(tmp_path / "early.pdparams"))
    started = state_arrays(build_model(video_config("lcnet", pretrained=path)).backbone)
    np.testing.assert_array_equal(started["stages.3.1.pw_conv.conv.weight"], early["stage4.1.pw_conv.conv.weight"])
    with pytest.raises(WeightsError, match="does not fit"):
        build_model(video_config("v3", pretrained=path))


@pytest.mark.parametrize("stride", [1, 2])
def test_lcnet_s_merged_kernel_equals_its_branches(stride):
    paddle.seed(0)
    block, x = Block(8, 8, stride, Design(8, branched=True)), paddle.randn([2, 8, 7, 7])
    for value in block.dw_conv_list.state_dict().values():
        value.set_value(paddle.rand(value.shape) + 0.1)
    block.eval()
    expected = block.pw_conv(paddle.nn.functional.relu(sum(branch(x) for branch in block.dw_conv_list)))
    np.testing.assert_allclose(block(x).numpy(), expected.numpy(), atol=1e-4)


def test_shufflenet_equals_paddle_s_own():
    paddle.seed(0)
    ours, theirs = build_model(config("ShuffleNetV2", scale=0.25)), paddle.vision.ShuffleNetV2(0.25, num_classes=3)
    for own, their in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        their.set_value(own)
    x = clips(8)
    np.testing.assert_allclose(ours([x], mode="test").numpy(), theirs(x).numpy(), atol=1e-2)


def test_mobilenet_v3_small_has_the_layers_of_paddle_s_own():
    with paddle.LazyGuard():
        ours, theirs = build_model(config("MobileNetV3", size="small")), paddle.vision.MobileNetV3Small()

    def depthwise(model):
        layers = [layer for layer in model.sublayers() if isinstance(layer, paddle.nn.Conv2D) and layer._groups > 1]
        return [(layer.weight.shape, layer._stride) for layer in layers]

    assert depthwise(ours) == depthwise(theirs)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [({"name": "ShuffleNetV2", "scale": 0.7}, "one of 0.25"), ({"name": "PPTSM_v2", "use_ssld": True}, "use_ssld")],
)
def test_what_cannot_be_built_is_refused(backbone, message):
    with pytest.raises(ConfigError, match=message):
        build_model(config(**backbone))
