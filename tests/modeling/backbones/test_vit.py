import json
import re
from pathlib import Path

import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

from toolkit import get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.modeling.build import build_model
from toolkit.modeling.weights.files import write_weights
from toolkit.modeling.weights.load import load_weights, state_arrays
from toolkit.modeling.weights.locate import locate

from support.overfit import assert_overfits

CONFIGS = Path(__file__).parents[3] / "configs"
SMALL = {"img_size": 16, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2, "drop_path_rate": 0}
VIDEO = {
    "timesformer": ({"name": "VisionTransformer"}, "TimeSformerHead"),
    "pptimesformer": ({"name": "VisionTransformer_tweaks"}, "ppTimeSformerHead"),
    "joint": ({"name": "VisionTransformer", "attention_type": "joint_space_time"}, "TimeSformerHead"),
    "space_only": ({"name": "VisionTransformer", "attention_type": "space_only"}, "TimeSformerHead"),
    "tokenshift": ({"name": "TokenShiftVisionTransformer"}, "TokenShiftHead"),
}


def video_cfg(variant, **backbone):
    named, head = VIDEO[variant]
    return {
        "framework": "RecognizerTransformer",
        "backbone": {**SMALL, "num_seg": 4, **named, **backbone},
        "head": {"name": head, "num_classes": 3, "in_channels": 16},
    }


def image_cfg(name="ViT", in_channels=16, **backbone):
    head = {"name": "ImageHead", "num_classes": 3, "in_channels": in_channels, "drop_ratio": 0}
    return {"framework": "ImageRecognizer", "backbone": {"name": name, **SMALL, **backbone}, "head": head}


def randomised(cfg):
    """A model in which every weight matters; temporal_fc and time_embed start at zero."""
    model, random = build_model(cfg), np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.set_value(random.normal(0, 0.3, parameter.shape).astype("float32"))
    model.eval()
    return model


def noise(*shape):
    return paddle.to_tensor(np.random.default_rng(1).normal(size=shape).astype("float32"))


@pytest.mark.parametrize("variant", VIDEO)
def test_a_video_variant_overfits(variant):
    assert_overfits(video_cfg(variant), (3, 4, 16, 16))


@pytest.mark.parametrize("cfg", [image_cfg(), image_cfg("DINOv2", 32, pooling="class_and_mean")])
def test_an_image_variant_overfits(cfg):
    assert_overfits(cfg, (1, 3, 16, 16))


@pytest.mark.parametrize("variant", VIDEO)
def test_other_lengths_and_sizes_work_and_clips_stay_apart(variant):
    model, clips = randomised(video_cfg(variant)), noise(3, 3, 2, 11, 27)
    alone = [model([clip], mode="test").numpy() for clip in clips.split(3)]
    np.testing.assert_allclose(model([clips], mode="test").numpy(), np.concatenate(alone), atol=1e-5)


@pytest.mark.parametrize("variant", VIDEO)
def test_only_space_only_attention_is_blind_to_the_order_of_frames(variant):
    model, clips = randomised(video_cfg(variant)), noise(1, 3, 4, 16, 16)
    forwards, backwards = (model([each], mode="test").numpy() for each in (clips, clips.flip(2)))
    assert np.allclose(forwards, backwards, atol=1e-5) == (variant == "space_only")


@pytest.mark.parametrize("variant", ["timesformer", "tokenshift"])
def test_tracing_leaves_the_batch_size_free(variant):
    backbone, clips = randomised(video_cfg(variant, depth=1)).backbone, noise(2, 3, 2, 24, 16)
    expected = backbone(clips).numpy()
    spec = paddle.static.InputSpec([None, *clips.shape[1:]])
    traced = paddle.jit.to_static(backbone, input_spec=[spec], full_graph=True)
    np.testing.assert_allclose(traced(clips).numpy(), expected, atol=1e-5)


@pytest.fixture
def image_model():
    return randomised(image_cfg())


def test_timesformer_starts_as_the_image_model_that_it_is_given(image_model, tmp_path):
    classifier = {"head.weight": np.zeros((16, 9), "float32"), "head.bias": np.zeros(9, "float32")}
    write_weights(tmp_path / "vit.pdparams", state_arrays(image_model.backbone) | classifier, {})
    cfg = video_cfg("timesformer", pretrained=str(tmp_path / "vit.pdparams"), qkv_bias=True, epsilon=1e-6, img_size=24)
    backbone, pictures = build_model(cfg).backbone, noise(2, 3, 24, 24)
    still = pictures.unsqueeze(2).tile([1, 1, 4, 1, 1])
    np.testing.assert_allclose(backbone(still).numpy(), image_model.backbone(pictures).numpy(), atol=1e-5)
    assert (backbone.blocks[1].temporal_attn.qkv.weight == backbone.blocks[1].attn.qkv.weight).all()


def test_a_timesformer_keeps_its_temporal_weights_at_another_length(tmp_path):
    trained, clips = randomised(video_cfg("timesformer")), noise(1, 3, 6, 16, 16)
    write_weights(tmp_path / "whole.pdparams", state_arrays(trained), {})
    longer = build_model(video_cfg("timesformer", pretrained=str(tmp_path / "whole.pdparams"), num_seg=6))
    np.testing.assert_allclose(longer.backbone(clips).numpy(), trained.backbone(clips).numpy(), atol=1e-5)


def test_timms_layout_is_transposed_even_where_it_is_square(image_model, tmp_path):
    own = state_arrays(image_model.backbone)
    save_file({name: (a.T if a.ndim == 2 else a).copy() for name, a in own.items()}, tmp_path / "timm.safetensors")
    loaded = state_arrays(build_model(image_cfg(pretrained=str(tmp_path / "timm.safetensors"))).backbone)
    assert all((loaded[name] == own[name]).all() for name in own)


@pytest.mark.parametrize("other", [{"depth": 3}, {"layer_scale": 1.0}, {"qkv_bias": False}])
def test_weights_of_another_architecture_are_refused(image_model, tmp_path, other):
    write_weights(tmp_path / "vit.pdparams", state_arrays(image_model.backbone), {})
    with pytest.raises(WeightsError, match="does not fit"):
        build_model(image_cfg(pretrained=str(tmp_path / "vit.pdparams"), **other))


def test_frozen_blocks_include_the_embeddings():
    backbone = build_model(image_cfg(frozen_blocks=1)).backbone
    trained = {re.match(r"blocks.\d|\w+", name)[0] for name, each in backbone.named_parameters() if each.trainable}
    assert trained == {"blocks.1", "norm"}


def test_mistakes_are_explained():
    with pytest.raises(ConfigError, match="multiple of num_heads"):
        build_model(image_cfg(num_heads=3))
    with pytest.raises(ConfigError, match="needs whole clips"):
        build_model(image_cfg("VisionTransformer"))([noise(1, 1, 3, 16, 16)], mode="test")
    with pytest.raises(ConfigError, match="smaller patches"):
        build_model(image_cfg())([noise(1, 1, 3, 4, 16)], mode="test")


@pytest.mark.parametrize(
    "name", ["timesformer_k400_videos", "pptimesformer_k400_videos", "tokShift_transformer_ucf101_256_videos"]
)
def test_names_and_decay_are_paddlevideos(shared, name):
    facts = json.loads((shared / f"paddlevideo/facts/{name}.json").read_text())
    narrow = ["MODEL.backbone.embed_dim=12", "MODEL.head.in_channels=12"]
    model = build_model(get_config(shared / f"paddlevideo/configs/{name}.yaml", narrow).MODEL, pretrained=False)
    assert model.state_dict().keys() == facts["weights"].keys()
    decay = {key: {"l2": each.regularizer._coeff} for key, each in model.named_parameters() if each.regularizer}
    assert decay == facts["training_attributes"]
    assert {each.optimize_attr["learning_rate"] for each in model.parameters()} == {1}


def picture(height, width):
    channel, y, x = np.mgrid[:3, :height, :width]
    waves = np.sin(x / (9 + 4 * channel)) * np.cos(y / (17 - 3 * channel)) + (x - y) / width
    return paddle.to_tensor(waves[None].astype("float32"))


def from_hub(name):
    try:
        return locate(name)
    except WeightsError as error:
        pytest.skip(str(error))


# Recorded from transformers 5.27.1 on `picture`: every 100th logit, and every 64th feature.
VIT_LOGITS = {
    224: [-0.1066, -0.9997, -1.0466, -1.1252, 0.4183, -0.506, 0.5905, 0.3492, 1.5566, -1.599],
    96: [0.166, -0.6335, -1.3711, -0.6386, 1.0992, -0.6169, 0.1915, 0.1596, 0.3281, -1.6044],
}
DINOV2_FEATURES = {
    (112, 112): [0.0295, -1.423, 0.2592, -0.0845, 0.3334, 2.767, -0.6669, -3.2403, 0.2042, 0.9419, -1.3368, 3.2617],
    (84, 126): [0.2282, -1.9887, 0.6631, 0.1342, 1.7591, 2.706, -0.6979, -3.7605, 0.6228, 1.1831, -0.2712, 3.1805],
}


@pytest.mark.hub
def test_googles_vit_gives_the_logits_of_transformers():
    weights = from_hub("google/vit-base-patch16-224")
    model = build_model(get_config(CONFIGS / "image/vit_b16.yaml").MODEL, pretrained=False)
    load_weights(model, weights)
    model.eval()
    for side, expected in VIT_LOGITS.items():
        np.testing.assert_allclose(model([picture(side, side)], mode="test").numpy()[0, ::100], expected, atol=1e-3)


@pytest.mark.hub
@pytest.mark.parametrize(("img_size", "size"), [(112, (112, 112)), (518, (84, 126))])
def test_dinov2_gives_the_features_of_transformers(img_size, size):
    from_hub("facebook/dinov2-small")
    model = build_model(get_config(CONFIGS / "image/dinov2_small.yaml", [f"MODEL.backbone.img_size={img_size}"]).MODEL)
    model.eval()
    np.testing.assert_allclose(model.embed([picture(*size)]).numpy()[0, ::64], DINOV2_FEATURES[size], atol=1e-3)
