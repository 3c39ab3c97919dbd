"""Every recipe, shrunk, goes into both formats and then predicts what --test gives."""

from pathlib import Path

import pytest

from toolkit import Predictor, get_config
from toolkit.tasks.export.task import export_model

from support.deployed import assert_agrees, needs_converter, scores_of_test, write_random_weights
from support.shrink import shrink, use_generated_data
from support.tiny import ROOT

pytestmark = pytest.mark.slow

RECIPES = sorted(path for kind in ("video", "image") for path in Path(ROOT, "configs", kind).glob("*.yaml"))


@pytest.fixture(scope="module", params=RECIPES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def family(request, tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("family"), request.param
    cfg = get_config(recipe, [*shrink(recipe), *use_generated_data(recipe, folder, train=1), f"output_dir={folder}"])
    weights = write_random_weights(cfg, folder / "model.pdparams")
    return cfg, weights, scores_of_test(cfg, weights)


@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
def test_export_agrees_with_test(family, format):
    cfg, weights, tested = family
    assert_agrees(Predictor(weights), tested)
    assert_agrees(Predictor(export_model(cfg, weights, format)), tested)
