"""Every recipe, shrunk, goes into both formats and then predicts what --test gives."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from toolkit import Predictor, get_config
from toolkit.exporting.int8.samples import calibrating_and_checking
from toolkit.inference.engine import open_engine
from toolkit.loader.given_data import with_data
from toolkit.runs.exports import open_export
from toolkit.tasks.export import export_model

from support.deployed import assert_agrees, needs_converter, scores_of_test, write_random_weights
from support.shrink import shrink, use_generated_data
from support.tiny import ROOT, write_data

pytestmark = pytest.mark.slow

RECIPES = sorted(path for kind in ("video", "image") for path in Path(ROOT, "configs", kind).glob("*.yaml"))
# The recipes of the no-config mode that bring a model or an op of their own.
SMALL_AUTOMATIC = {
    "video": [
        "MODEL.backbone={name: DINOv2, pooling: class_and_mean, embed_dim: 16, num_heads: 2, depth: 1}",
        "MODEL.backbone.frozen_blocks=0",
        "MODEL.second_backbone={name: ResNet, depth: 18, width: 4, blocks: [1, 1], frozen_stages: 0, pretrained: null}",
        "MODEL.head.in_channels=64",
    ],
    "video_scratch": [],
}
RECIPES += [Path(ROOT, "configs", "auto", f"{name}.yaml") for name in SMALL_AUTOMATIC]


@pytest.fixture(scope="module", params=RECIPES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def family(request, tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("family"), request.param
    if recipe.parent.name == "auto":
        cfg = get_config(recipe, [*SMALL_AUTOMATIC[recipe.stem], f"output_dir={folder}"])
        cfg = with_data(cfg, write_data(folder / "data", train=3, valid=3))
    else:
        overrides = [*shrink(recipe), *use_generated_data(recipe, folder, train=1)]
        cfg = get_config(recipe, [*overrides, f"output_dir={folder}"])
    weights = write_random_weights(cfg, folder / "model.pdparams")
    return cfg, weights, scores_of_test(cfg, weights)


@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
def test_export_agrees_with_test(family, format):
    cfg, weights, tested = family
    assert_agrees(Predictor(weights), tested)
    assert_agrees(Predictor(export_model(cfg, weights, format)), tested)


@needs_converter
def test_int8_keeps_the_features(family, monkeypatch):
    """Random weights leave near ties, which are tested elsewhere."""
    cfg, weights, _ = family
    monkeypatch.setattr("toolkit.exporting.int8.search.LEAST_AGREEMENT", 0)
    record = open_export(export_model(cfg, weights, precision="int8"))[1].quantisation
    # They also make a few networks chaotic, such as SlowFast and the MobileNets. Only those get a lower bar.
    lost = cosine_lost_to_the_lowest_bit(cfg, weights)
    least = np.clip(1 - 2 * lost, 0.9, 0.98) if lost < 0.2 else 1 - lost
    assert record.int8_layers > 0 and record.feature_cosine > least, record


def cosine_lost_to_the_lowest_bit(cfg, weights):
    """By the float model's features, when noise flips that bit of the calibration pixels."""
    engine, clips = open_engine(weights, cfg), calibrating_and_checking(cfg, None)[0]
    pixels, inputs = np.stack([clip[:1] for clip in clips]), clips.preprocessing.pipeline.inputs
    flipped = pixels ^ np.random.default_rng(0).integers(0, 2, pixels.shape, np.uint8)
    return np.mean(list(map(cosine, engine.features(pixels, inputs), engine.features(flipped, inputs))))
