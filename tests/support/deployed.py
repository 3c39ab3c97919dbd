"""Weights of a tiny model that needs no training to tell its inputs apart, for predicting, exporting and serving."""

import csv
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn

from toolkit import build_model, get_config, test_model
from toolkit.config.node import plain
from toolkit.inference.preprocessing import Preprocessing
from toolkit.loader.media.source import ArraySource
from toolkit.modeling.weights.files import write_weights
from toolkit.modeling.weights.load import state_arrays

from support.media import moving_frames
from support.tiny import write_config

NARROW_TSM = ("MODEL.backbone.width=4", "MODEL.backbone.blocks=[1,1]", "MODEL.head.in_channels=8")
THREE_VIEWS = ("PIPELINE.test.transform.1={UniformCrop: {target_size: 32}}",)

needs_converter = pytest.mark.skipif(not find_spec("paddle2onnx"), reason="paddle2onnx is not installed")


def write_random_weights(cfg, path, seed=0):
    """Every weight is drawn afresh: a new model's zeroed layers and tiny classifier would hide a wrong graph."""
    draw_weights(model := build_model(cfg.MODEL, pretrained=False), seed)
    _fit_batch_norms(model, Preprocessing(cfg))
    metadata = {"config": plain(cfg), "class_names": cfg.DATASET.get("class_names"), "epoch": 1}
    write_weights(path, state_arrays(model), metadata)
    return Path(path)


def draw_weights(model, seed=0):
    rng = np.random.default_rng(seed)
    floats = {name: array for name, array in state_arrays(model).items() if array.dtype.kind == "f"}
    model.set_state_dict(state_arrays(model) | {name: _draw(rng, name, array) for name, array in floats.items()})


def _fit_batch_norms(model, preprocessing):
    """With arbitrary statistics the signal fades, and a deep model gives every input the same answer."""
    model.eval()
    for layer in model.sublayers():
        if isinstance(layer, nn.BatchNorm2D | nn.BatchNorm3D):
            layer.training, layer._momentum, layer._use_global_stats = True, 0.0, False
    views = np.stack([preprocessing.clip(ArraySource(moving_frames(12, seed=seed))).pixels[0] for seed in range(8)])
    with paddle.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "When training, we now always track")
        model(preprocessing.pipeline.inputs.tensors(paddle.to_tensor(views)), mode="test")


def _draw(rng, name, array):
    if array.ndim >= 2:
        fan_in = array.shape[0] if array.ndim == 2 else array[0].size
        return rng.normal(0, fan_in**-0.5, array.shape).astype(np.float32)
    is_factor = name.endswith(("weight", "variance"))
    return np.asarray(rng.uniform(*((0.7, 1.3) if is_factor else (-0.1, 0.1)), array.shape), np.float32)


def tiny_weights(folder, *overrides, builtin=True):
    """A config with six test clips under `folder/data/val`, and weights that carry it."""
    path = write_config(folder, train=3, resnet=builtin)
    cfg = get_config(path, [*(NARROW_TSM if builtin else ()), *overrides])
    return cfg, write_random_weights(cfg, folder / "tiny.pdparams")


def scores_of_test(cfg, weights):
    """What --test writes: each sample's predicted class and its probability, by path."""
    test_model(cfg, weights)
    return predictions_in(cfg.output_dir)


def predictions_in(output_dir):
    with open(Path(output_dir, "test", "predictions.csv"), encoding="utf-8-sig") as file:
        return {row["path"]: (row["predicted"], float(row["score"])) for row in csv.DictReader(file)}


def assert_agrees(predictor, tested):
    assert np.ptp([score for _, score in tested.values()]) > 2e-3, "the samples must score differently"
    for path, (name, score) in tested.items():
        found = predictor.probabilities(path)
        assert abs(found[predictor.class_names.index(name)] - score) < 1e-3
        assert abs(found.max() - score) < 1e-3
        assert abs(found.sum() - 1) < 1e-4
