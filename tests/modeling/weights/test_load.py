import json
import re
from pathlib import Path

import numpy as np
import paddle
import pytest

from toolkit import WeightsError, build_model, load_weights
from toolkit.modeling.weights.files import write_weights
from toolkit.modeling.weights.load import state_arrays
from toolkit.modeling.weights.locate import locate

from support.resnets import noise, resnet_config, scores, tiny_resnet


@pytest.fixture
def saved(tmp_path):
    def save(arrays):
        write_weights(tmp_path / "saved.pdparams", arrays, None)
        return str(tmp_path / "saved.pdparams")

    return save


def test_loads_a_released_checkpoint_with_its_extras(tmp_path):
    source, model, path = tiny_resnet(seed=1), tiny_resnet(), str(tmp_path / "released.pdparams")
    paddle.save({**source.state_dict(), "backbone.attn.relative_position_index": paddle.arange(4)}, path)
    load_weights(model, path)
    np.testing.assert_equal(state_arrays(model), state_arrays(source))


def test_lists_every_kind_of_fault_and_changes_nothing(saved):
    model, arrays = tiny_resnet(), state_arrays(tiny_resnet(seed=1))
    before = state_arrays(model)
    arrays["backbone.extra"] = arrays.pop("backbone.conv._batch_norm._mean")
    arrays["backbone.conv._conv.weight"] = np.zeros((8, 3, 3, 3), "float32")
    with pytest.raises(WeightsError) as caught:
        load_weights(model, saved(arrays), replace_classifier=True)
    assert str(caught.value).splitlines()[1:4] == [
        "  1 of another shape: backbone.conv._conv.weight (file [8, 3, 3, 3], model [8, 3, 7, 7])",
        "  1 missing from the file: backbone.conv._batch_norm._mean",
        "  1 not in the model: backbone.extra",
    ]
    np.testing.assert_equal(state_arrays(model), before)


def test_a_classifier_is_replaced_only_when_asked_and_says_so(saved, caplog):
    source, model = tiny_resnet(classes=7, seed=1), tiny_resnet()
    path, head = saved(state_arrays(source)), state_arrays(model.head)
    with pytest.raises(WeightsError, match=r"(?s)head\.fc\.weight.*other classes"):
        load_weights(model, path)
    load_weights(model, path, replace_classifier=True)
    assert "replaced by a new one for 3 classes" in caplog.text
    np.testing.assert_equal(state_arrays(model.backbone), state_arrays(source.backbone))
    np.testing.assert_equal(state_arrays(model.head), head)


def test_a_classifier_that_fits_is_kept(saved):
    source, model = tiny_resnet(seed=1), tiny_resnet()
    load_weights(model, saved(state_arrays(source)), replace_classifier=True)
    np.testing.assert_equal(state_arrays(model), state_arrays(source))


def test_weights_that_are_not_numbers_are_refused(saved):
    arrays = state_arrays(tiny_resnet())
    arrays["backbone.conv._conv.weight"][0, 0, 0, 0] = np.nan
    with pytest.raises(WeightsError, match=r"NaN or infinity: backbone\.conv\._conv\.weight"):
        load_weights(tiny_resnet(), saved(arrays))


def test_state_arrays_are_float32_copies():
    model = tiny_resnet()
    arrays = state_arrays(model)
    model.head.fc.bias.set_value(np.ones(3, "float32"))
    assert not arrays["head.fc.bias"].any()
    model.to(dtype="bfloat16")
    np.testing.assert_array_equal(state_arrays(model)["head.fc.bias"], np.ones(3, "float32"), strict=True)


def test_pretrained_takes_a_whole_recognizer_and_drops_its_head(saved):
    source = tiny_resnet("ResNet", "TSNHead", seed=1)
    model = tiny_resnet(pretrained=saved(state_arrays(source)))
    np.testing.assert_equal(state_arrays(model.backbone), state_arrays(source.backbone))
    np.testing.assert_equal(state_arrays(model.head), state_arrays(tiny_resnet().head))


def test_pretrained_is_strict_and_is_not_read_unless_wanted(saved):
    cfg = resnet_config(pretrained=saved(state_arrays(tiny_resnet(blocks=[1, 2]))))
    with pytest.raises(WeightsError, match=r"(?s)MODEL\.backbone\.pretrained.*not in the model: res3b"):
        build_model(cfg)
    assert build_model(cfg, pretrained=False).backbone.pretrained is None
    assert cfg["backbone"]["pretrained"]


# How each library spells the keys of a two-block net, as replacements in ours.
PADDLECLAS_2_0 = [("res2a", "bb_0_0"), ("res3a", "bb_1_0")]
PADDLECLAS = [
    (r"^conv\.", "stem.0."),
    (r"^conv1_(\d)", lambda match: f"stem.{int(match[1]) - 1}"),
    ("res2a|bb_0_0", "blocks.0"),
    ("res3a|bb_1_0", "blocks.1"),
    ("_conv", "conv"),
    ("_batch_norm", "bn"),
]


@pytest.mark.parametrize(
    ("name", "spelling", "classifier"),
    [
        ("ResNetTSM", [], "out"),
        ("ResNetTSM", PADDLECLAS_2_0, "out"),
        ("ResNetTSM", PADDLECLAS, "fc"),
        ("ResNetTweaksTSM", [], "out"),
        ("ResNetTweaksTSM", PADDLECLAS, "fc"),
    ],
)
def test_reads_paddleclas_checkpoints(saved, name, spelling, classifier):
    source = tiny_resnet(name, depth=50, classes=64, seed=1)  # A square classifier's shape cannot show its layout.
    arrays = state_arrays(source.backbone)
    for ours, theirs in spelling:
        arrays = {re.sub(ours, theirs, key): array for key, array in arrays.items()}
    path = saved(arrays | {f"{classifier}.{key}": array for key, array in state_arrays(source.head.fc).items()})
    model = tiny_resnet(name, depth=50, classes=64, pretrained=path)
    np.testing.assert_equal(state_arrays(model.backbone), state_arrays(source.backbone))
    load_weights(model, path)
    np.testing.assert_equal(state_arrays(model), state_arrays(source))


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("ResNet", "layer2.0.downsample.1.weight", "res3a.short._batch_norm.weight"),
        ("ResNetD", "layer2.0.downsample.1.weight", "bb_1_0.short._conv.weight"),
        ("ResNetD", "layer2.0.downsample.2.running_var", "bb_1_0.short._batch_norm._variance"),
        ("ResNetD", "conv1.4.bias", "conv1_2._batch_norm.bias"),
        ("ResNetD", "bn1.weight", "conv1_3._batch_norm.weight"),
        ("ResNet", "resnet.embedder.embedder.convolution.weight", "conv._conv.weight"),
        ("ResNet", "resnet.encoder.stages.1.layers.0.layer.1.normalization.bias", "res3a.conv1._batch_norm.bias"),
    ],
)
def test_reads_timms_and_transformers_names(name, theirs, ours):
    assert list(tiny_resnet(name).backbone.translate({theirs: np.zeros(1)})) == [ours]


def image_model(classes, channels, **backbone):
    head = {"name": "ImageHead", "num_classes": classes, "in_channels": channels}
    return build_model({"framework": "ImageRecognizer", "backbone": backbone, "head": head})


@pytest.mark.slow
def test_paddle_visions_resnext_gives_the_same_logits(saved):
    theirs, x = paddle.vision.models.resnext50_32x4d(num_classes=5), noise(2, 3, 32, 32)
    theirs.eval()
    load_weights(model := image_model(5, 2048, name="ResNeXt"), saved(state_arrays(theirs)))
    expected = theirs(x).numpy()
    np.testing.assert_allclose(scores(model, x), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.hub
def test_timms_classifier_gives_timms_logits():
    try:
        locate("timm/resnet18.a1_in1k")
    except WeightsError as error:
        pytest.skip(str(error))
    load_weights(model := image_model(1000, 512, name="ResNet", depth=18), "timm/resnet18.a1_in1k")
    blocks = np.random.RandomState(0).normal(size=(2, 3, 6, 6)).astype("float32")
    logits = scores(model, paddle.to_tensor(blocks.repeat(16, 2).repeat(16, 3)))
    recorded = json.loads(Path(__file__).with_name("timm_resnet18_logits.json").read_text())
    np.testing.assert_allclose(logits[:, ::20], recorded["logits"], atol=1e-3)
