"""INT8 from end to end, for the models that are more than one graph from pixels to one class."""

import numpy as np
import pytest

from toolkit import Predictor, export, fit, get_config, train_model
from toolkit.fitting.descriptors.networks import ResNetFeatures
from toolkit.loader.given_data import with_data
from toolkit.modeling.cpu.onednn import has_bfloat16
from toolkit.runs.exports import open_export

from support.deployed import NARROW_TSM, needs_converter
from support.fitted import write_pictures, write_set
from support.hub_models import write_model
from support.labels import write_patches
from support.poses import write_actions
from support.skeletons import config_named, shrunk
from support.tiny import write_config

pytestmark = [pytest.mark.slow, needs_converter]


def assert_close(weights, folder, sample):
    record = open_export(folder)[1].quantisation
    assert record.int8_layers > 0 and record.agreement_low < 0.98 <= record.agreement, record
    found, expected = (Predictor(model).probabilities(sample) for model in (folder, weights))
    assert 0 < np.abs(found - expected).max() < 0.05


def test_several_labels(tmp_path):
    patches = write_patches(tmp_path / "patches")
    cfg = get_config(write_config(tmp_path, resnet=True), [*NARROW_TSM, "epochs=12", "DATASET.batch_size=8"])
    weights = train_model(with_data(cfg, patches), validate=True).weights
    assert_close(weights, folder := export(weights, precision="int8"), patches / "val3.png")
    assert Predictor(folder).target == Predictor(weights).target and Predictor(folder).target.multi_label


def test_a_hub_model_with_loose_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, pictures = write_model(tmp_path / "vit", "vit"), tmp_path / "pictures"
    write_pictures(pictures, 9)
    assert_close(model, export(model, precision="int8", data=pictures), pictures / "0.png")


@pytest.mark.usefixtures("shared")
def test_a_skeleton_network(tmp_path):
    overrides, first = shrunk("stgcn_ntucs", tmp_path)
    weights = train_model(get_config(config_named("stgcn_ntucs"), overrides)).weights
    assert_close(weights, export(weights, precision="int8"), first)


def test_a_fit_of_skeletons_has_nothing_to_quantise_and_says_so(tmp_path, caplog):
    data = write_actions(tmp_path / "moves")
    weights = fit(data, overrides=[f"output_dir={tmp_path / 'run'}", "LINEAR_FIT.copies=1"]).weights
    record = open_export(export(weights, precision="int8", data=data / "val/kick"))[1].quantisation
    assert (record.int8_layers, record.agreement) == (0, 1) and "stays in float32" in caplog.text


def test_recordings_with_a_graph_for_single_moments(tmp_path, caplog):
    network = ResNetFeatures(None, "close_ups", "mover", 1, 32, depth=18, bfloat16=True).section()
    first = fit(write_set(tmp_path), overrides=[f"output_dir={tmp_path / 'run'}"])
    cfg = get_config(first.config, [f"output_dir={tmp_path / 'seen'}"])
    cfg.PIPELINE.valid.transform[0]["DescribeMoments"].update(
        descriptors=[{"name": "OverTime", "of": network}], every=2
    )
    cfg.LINEAR_FIT.also_try = []
    weights = train_model(cfg).weights
    assert_close(weights, folder := export(weights, precision="int8"), tmp_path / "9.mp4")
    assert open_export(folder)[1].moments_graph
    assert ("the weights run in bfloat16" in caplog.text) == has_bfloat16()
