"""Settings that the shapes of weights do not reveal."""

import json

import pytest
from safetensors.numpy import save_file

from toolkit import WeightsError, build_model, load_weights
from toolkit.modeling.weights.files import write_weights
from toolkit.modeling.weights.state import state_arrays

VIT = {"name": "ViT", "img_size": 16, "patch_size": 8, "embed_dim": 24, "depth": 1, "num_heads": 6}
RESNET = {"name": "ResNetTSM", "depth": 18, "width": 24, "blocks": [1]}
TRANSFORMERS = {"num_attention_heads": 6, "layer_norm_eps": 1e-12, "hidden_act": "gelu"}


def section(backbone, **changes):
    head = {"name": "TSNHead", "num_classes": 2, "in_channels": 24}
    return {"framework": "Recognizer2D", "backbone": backbone | changes, "head": head}


def hub_folder(folder, backbone, config):
    save_file(state_arrays(build_model(section(backbone)).backbone), folder / "model.safetensors")
    if config is not None:
        (folder / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    return str(folder)


@pytest.mark.parametrize(
    ("backbone", "config", "changes", "message"),
    [
        (VIT, TRANSFORMERS, {"num_heads": 3}, "num_heads: 6, but MODEL.backbone.num_heads is 3"),
        (VIT, TRANSFORMERS, {"qk_scale": 1}, "MODEL.backbone.qk_scale is 1"),
        (VIT, TRANSFORMERS, {"epsilon": 0.01}, "epsilon: 1e-12, but MODEL.backbone.epsilon is 0.01"),
        (VIT, TRANSFORMERS | {"hidden_act": "quick_gelu"}, {}, "hidden_act: 'quick_gelu'"),
        (VIT, {"architecture": "deit_tiny_patch16_224"}, {}, "num_heads: 3"),
        (VIT, {"architecture": "vit_small_patch16_224", "model_args": {"num_heads": 2}}, {}, "num_heads: 2"),
        (VIT, '{"num_attention', {}, "config.json cannot be read"),
        (RESNET, {"downsample_in_bottleneck": True}, {}, "downsample_in_bottleneck: True"),
        (RESNET, {"architecture": "resnetaa50"}, {}, "architecture: 'resnetaa50'"),
    ],
)
def test_a_setting_that_contradicts_config_json_is_refused(tmp_path, backbone, config, changes, message):
    source = hub_folder(tmp_path, backbone, config)
    with pytest.raises(WeightsError, match=message):
        build_model(section(backbone, pretrained=source, **changes))
    with pytest.raises(WeightsError, match=message):
        load_weights(build_model(section(backbone, **changes)), source)


@pytest.mark.parametrize("config", [TRANSFORMERS, {"architecture": "vit_small_patch14_dinov2"}, None])
def test_equivalent_settings_load_and_unknown_ones_are_warned_of(tmp_path, caplog, config):
    build_model(section(VIT, pretrained=hub_folder(tmp_path, VIT, config), epsilon=1e-5, qk_scale=0.5))
    assert ("num_heads: 6 cannot be checked" in caplog.text) == (config is None)


def own_weights(folder, model):
    write_weights(folder / "own.pdparams", state_arrays(build_model(model)), {"config": {"MODEL": model}})
    return folder / "own.pdparams"


def test_our_own_weights_are_checked_against_the_defaults_of_their_config(tmp_path):
    dinov2 = {key: value for key, value in VIT.items() if key != "num_heads"} | {"name": "DINOv2"}
    weights = own_weights(tmp_path, section(dinov2))
    load_weights(build_model(section(dinov2, num_heads=6)), weights)
    with pytest.raises(WeightsError, match=r"num_heads: 6, but MODEL\.backbone\.num_heads is 3"):
        load_weights(build_model(section(dinov2, num_heads=3)), weights)


def test_another_shift_is_a_warning_for_a_whole_model_and_none_for_a_start(tmp_path, caplog):
    weights = own_weights(tmp_path, section(RESNET))
    model = build_model(section(RESNET, num_seg=16, pretrained=str(weights)))
    assert "num_seg" not in caplog.text
    load_weights(model, weights)
    assert "num_seg: 8, but MODEL.backbone.num_seg is 16" in caplog.text
