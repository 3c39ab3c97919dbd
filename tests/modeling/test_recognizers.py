import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

from toolkit import BACKBONES, HEADS, BaseHead, ConfigError, DataError, build_model
from toolkit.modeling.paddlevideo import load_ckpt, weight_init_
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits
from support.resnets import noise, resnet_config, scores, tiny_resnet

LABELS = paddle.to_tensor([[0], [2]])


@BACKBONES.register
class PaddleVideoStyleNet(nn.Layer):
    def __init__(self, pretrained=None, num_seg=None):
        super().__init__()
        self.pretrained, self.num_seg = pretrained, num_seg
        self.conv = nn.Conv2D(3, 6, 3)

    def init_weights(self):
        if self.pretrained:
            load_ckpt(self, self.pretrained)
        else:
            weight_init_(self.conv, "Constant", value=0.5, bias_value=1.0)

    def forward(self, x):
        return self.conv(x)


@HEADS.register()
class PaddleVideoStyleHead(BaseHead):
    def __init__(self, num_classes, in_channels, loss_cfg=dict(name="CrossEntropyLoss"), **kwargs):  # noqa: B006, C408
        super().__init__(num_classes, in_channels, loss_cfg, **kwargs)
        self.output = nn.Linear(self.in_channels, self.num_classes)

    def forward(self, x, num_seg=1):
        x = x.flatten(2).mean(2)
        return self.output(x.reshape([-1, num_seg, x.shape[1]]).mean(1))


@BACKBONES.register()
class VolumeNet(nn.Conv3D):
    def __init__(self):
        super().__init__(3, 6, 1)


def users_model(in_channels=6, framework="Recognizer2D", runtime_cfg=None, **backbone):
    head = {"name": "PaddleVideoStyleHead", "num_classes": 3, "in_channels": in_channels, "ls_eps": 0.01}
    backbone = {"name": "PaddleVideoStyleNet", **backbone}
    return {"framework": framework, "backbone": backbone, "head": head, "runtime_cfg": runtime_cfg}


def test_the_four_modes_agree():
    model, x = tiny_resnet(), noise(2, 4, 3, 16, 16)
    logits = paddle.to_tensor(scores(model, x))
    np.testing.assert_allclose(model([x], mode="infer").numpy(), logits.numpy(), atol=1e-6)
    for mode in ("train", "valid"):
        result = model([x, LABELS], mode=mode)
        assert set(result) == {"loss", "top1", "top5"}
        assert float(result["loss"]) == pytest.approx(float(F.cross_entropy(logits, LABELS)), abs=1e-5)
    assert x.shape == [2, 4, 3, 16, 16]
    assert (model.num_classes, model.returns_probabilities, model.fixed_shape) == (3, False, False)


@pytest.mark.parametrize(
    ("batch", "mode", "error", "message"),
    [
        ([paddle.zeros([1, 4, 3, 16, 16], "uint8")], "test", DataError, "normalised floats"),
        (paddle.zeros([1, 4, 3, 16, 16]), "test", DataError, "takes a list"),
        ([paddle.zeros([1, 4, 3, 16, 16])], "train", DataError, r"needs \[label\]"),
        ([paddle.zeros([1, 4, 3, 16, 16])], "val", ConfigError, "Did you mean 'valid'"),
        ([paddle.zeros([1, 4, 16, 16, 3])], "test", ConfigError, "data_format is NCHW"),
        ([paddle.zeros([4, 16, 16])], "test", ConfigError, r"takes \[N, T, C, H, W\]"),
        # Paddle would take both without a word, and shift across or within clips.
        ([paddle.zeros([2, 2, 3, 16, 16])], "test", ConfigError, "num_seg is 4, .* 2 frame"),
        ([paddle.zeros([2, 8, 3, 16, 16]), LABELS], "train", ConfigError, "num_seg is 4, .* 8 frame"),
    ],
)
def test_refuses_a_wrong_batch(batch, mode, error, message):
    with pytest.raises(error, match=message):
        tiny_resnet()(batch, mode=mode)


def test_views_end_to_end_are_averaged():
    model, x = tiny_resnet(), noise(2, 8, 3, 16, 16)
    np.testing.assert_allclose(scores(model, x), (scores(model, x[:, :4]) + scores(model, x[:, 4:])) / 2, atol=1e-5)
    with pytest.raises(ConfigError, match="num_seg is 4"):
        model.check_clip_frames(8)


def test_views_are_averaged_when_the_backbone_classifies():
    backbone = {"name": "PPTSM_MobileNetV2", "num_seg": 4, "class_num": 3, "scale": 0.25}
    model = build_model({"framework": "Recognizer2D", "backbone": backbone, "head": {"name": "MoViNetHead"}})
    x = noise(2, 8, 3, 16, 16)
    np.testing.assert_allclose(scores(model, x), (scores(model, x[:, :4]) + scores(model, x[:, 4:])) / 2, atol=1e-5)


def test_an_image_is_a_clip_of_one_frame():
    model, x = build_model(resnet_config("ResNet", "ImageHead") | {"framework": "ImageRecognizer"}), noise(2, 3, 16, 16)
    np.testing.assert_array_equal(scores(model, x), scores(model, x.unsqueeze(1)))


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ({"name": "TSMHead", "num_classes": 3, "in_channels": 2048}, "in_channels is 2048, .* Set it to 16"),
        ({"name": "TSMHead", "num_classes": 3, "in_channels": 16, "data_format": "NHWC"}, "data_format differ"),
        ({"name": "TSMHead", "num_classes": 1, "in_channels": 16}, "num_classes"),
        ({"name": "MoViNetHead"}, "has no classifier"),
    ],
)
def test_refuses_a_head_that_does_not_fit(head, message):
    with pytest.raises(ConfigError, match=message):
        build_model(resnet_config() | {"head": head})


def test_the_embedding_is_what_the_classifier_sees():
    model, x = tiny_resnet(), noise(2, 4, 3, 16, 16)
    np.testing.assert_allclose(scores(model, x), model.head.fc(model.embed([x])).numpy(), atol=1e-5)
    assert model.classifier_names() == ["head.fc.weight", "head.fc.bias"]


def test_paddlevideo_style_components_work(tmp_path):
    model = build_model(users_model())
    assert (model.backbone.conv.weight == 0.5).all() and (model.backbone.conv.bias == 1).all()
    assert model.classifier_names() == ["head.output.weight", "head.output.bias"]
    trained = assert_overfits(users_model(), (1, 3, 3, 3), samples=2, steps=200, lr=0.05)
    paddle.save(trained.state_dict(), path := str(tmp_path / "whole.pdparams"))
    again = build_model(users_model(pretrained=path))
    np.testing.assert_equal(state_arrays(again.backbone), state_arrays(trained.backbone))
    assert build_model(users_model(pretrained="absent.pdparams"), pretrained=False).backbone.pretrained is None


def test_users_components_get_the_same_checks():
    with pytest.raises(ConfigError, match="in_channels is 9, but the backbone gives 6"):
        scores(build_model(users_model(in_channels=9)), noise(1, 2, 3, 5, 5))
    with pytest.raises(ConfigError, match="num_seg is 4"):
        scores(build_model(users_model(num_seg=4)), noise(2, 2, 3, 5, 5))


@pytest.mark.parametrize("average", ["score", "prob"])
def test_a_transformer_averages_its_views(average):
    runtime = {"test": {"num_seg": 2, "avg_type": average}}
    model = build_model(users_model(framework="RecognizerTransformer", runtime_cfg=runtime, name="VolumeNet"))
    x = noise(2, 3, 6, 4, 4)
    views = paddle.stack([model.forward_net(view) for view in x.split(3, axis=2)])
    assert model.returns_probabilities == (average == "prob")
    expected = F.softmax(views) if model.returns_probabilities else views
    np.testing.assert_allclose(scores(model, x), expected.mean(0).numpy(), atol=1e-6)
    with pytest.raises(ConfigError, match=r"test\.num_seg is 2"):
        scores(model, x[:, :, :5])


def test_a_misspelt_runtime_key_is_named():
    with pytest.raises(ConfigError, match="Did you mean 'avg_type'"):
        build_model(users_model(framework="RecognizerTransformer", runtime_cfg={"test": {"avgtype": "prob"}}))
