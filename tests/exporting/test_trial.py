import numpy as np
import paddle
import pytest

from toolkit import ConfigError, Predictor
from toolkit.errors import JobError
from toolkit.exporting.compiled import compile_graph
from toolkit.exporting.trial import compare
from toolkit.inference.engine import open_engine, trained_model
from toolkit.inference.runners import Outputs
from toolkit.loader.pipeline.inputs import Pixels
from toolkit.tasks.export import export_model

from support.deployed import assert_agrees, needs_converter, scores_of_test, tiny_weights
from support.media import moving_frames

SATURATED = Outputs(np.array([[1.0, 0.0]]), np.array([[90.0, -90.0]]), np.ones((1, 4)))
NO_CROP = "PIPELINE.test.transform.1={Scale: {short_size: 32, fixed_ratio: false}}"
VIEWS = np.stack([moving_frames(4, (32, 32), seed) for seed in range(3)])


@pytest.mark.parametrize(
    "change",
    [
        {"probabilities": np.array([[0.998, 0.002]])},
        {"scores": np.array([[80.0, -90.0]])},
        {"features": np.full((1, 4), np.nan)},
        {"features": np.ones((2, 4))},
    ],
)
def test_any_output_may_fail_the_comparison(change):
    assert compare(SATURATED, SATURATED, "onnx") == 0
    with pytest.raises(JobError, match=next(iter(change))):
        compare(SATURATED._replace(**change), SATURATED, "onnx")


def test_compiled_views_score_as_the_model_does_and_leave_it_as_it_was(tmp_path):
    cfg, weights = tiny_weights(tmp_path)
    engine, inputs = open_engine(weights, cfg), Pixels(std=(99, 99, 99))
    model = engine.network.model
    scores = compile_graph(model, engine, inputs, VIEWS).scores(VIEWS, inputs)
    assert not any("forward" in vars(layer) for layer in model.sublayers(include_self=True))
    np.testing.assert_allclose(scores, model(inputs.tensors(paddle.to_tensor(VIEWS)), mode="test").numpy(), atol=1e-5)


def through_numpy(self, x):
    return paddle.to_tensor(np.sort(self.stem(x).numpy()))


def with_amax(self, x):
    return self.stem(x).amax(axis=[2, 3])


def with_padding(self, x):
    return paddle.nn.functional.pad(self.stem(x), [2] * 4, value=3.0)


@needs_converter
def test_a_pad_keeps_its_value_in_onnx(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path, builtin=False)
    monkeypatch.setattr(type(trained_model(cfg.MODEL, weights).backbone), "forward", with_padding)
    exported, eager = Predictor(export_model(cfg, weights, "onnx")), Predictor(weights, cfg)
    np.testing.assert_allclose(exported.embed(VIEWS[0]), eager.embed(VIEWS[0]), atol=1e-4)


def test_a_model_that_cannot_be_traced(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path, builtin=False)
    engine = open_engine(weights, cfg)
    model = engine.network.model
    monkeypatch.setattr(type(model.backbone), "forward", through_numpy)
    assert compile_graph(model, engine, Pixels(), VIEWS) is None
    with pytest.raises(JobError, match="cannot be traced"):
        export_model(cfg, weights)
    assert not (tmp_path / "out" / "export").exists()


@pytest.mark.slow
@needs_converter
def test_an_op_that_does_not_convert_is_named(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path, builtin=False)
    monkeypatch.setattr(type(trained_model(cfg.MODEL, weights).backbone), "forward", with_amax)
    with pytest.raises(JobError, match="amax"):
        export_model(cfg, weights, "onnx")
    assert not (tmp_path / "out" / "export").exists()


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
@pytest.mark.parametrize(
    "overrides",
    [
        ["MODEL.backbone.data_format=NHWC", "PIPELINE.test.transform.2.Image2Array.transpose=false"],
        [NO_CROP, "MODEL.backbone={name: ResNet, depth: 18, width: 4, blocks: [1, 1]}"],
    ],
    ids=["channels-last", "no-crop"],
)
def test_unusual_layouts(tmp_path, overrides, format):
    cfg, weights = tiny_weights(tmp_path, *overrides)
    assert_agrees(Predictor(export_model(cfg, weights, format)), scores_of_test(cfg, weights))


@needs_converter
def test_onnx_needs_a_fixed_size_for_the_shift(tmp_path):
    with pytest.raises(ConfigError, match="CenterCrop"):
        export_model(*tiny_weights(tmp_path, NO_CROP), "onnx")
