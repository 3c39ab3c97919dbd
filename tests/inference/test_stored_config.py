"""Other people's weights and exports are data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from toolkit import Predictor, get_config
from toolkit.config.node import plain
from toolkit.errors import ReelkitError, WeightsError
from toolkit.inference.stored_config import model_config
from toolkit.loader.splits import open_split
from toolkit.modeling.weights.files import write_weights
from toolkit.runs.exports import describe

RELEASED_EXPORT = Path(__file__).parents[1] / "fixtures" / "release_0.1.0" / "export"


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights_with(*overrides, name="theirs.pdparams"):
    config = plain(get_config("quickstart", ["DATASET.test.samples=4", "DATASET.test.root=clips", *overrides]))
    write_weights(name, {}, {"config": config, "class_names": ["down", "left", "right", "up"]})
    return name


def test_weights_name_no_place_but_their_data():
    keys = ["output_dir", "DATASET.cache_dir", "DATASET.label_list", "DATASET.test.label_list"]
    others = ["MODEL.backbone.pretrained=THEIRS", "DEBUG.outputs=[THEIRS]", "DATASET.cache_gb=0.001", "log_level=ERROR"]
    weights = weights_with(*(f"{key}=THEIRS" for key in keys), *others)
    cfg = model_config(weights, reads_data=True)
    assert "THEIRS" not in str([cfg, describe(weights).trained_on])
    assert ("cache_gb" in cfg.DATASET, cfg.log_level) == (False, "INFO")
    assert model_config(weights, overrides=["DATASET.cache_dir=mine"]).DATASET.cache_dir == "mine"


@pytest.mark.parametrize("reads_data", [False, True])
def test_nor_does_an_export(reads_data):
    file = shutil.copytree(RELEASED_EXPORT, Path("shipped")) / "reelkit_onnx.json"
    stored, places = json.loads(file.read_text()), {"label_list": "THEIRS", "cache_dir": "THEIRS"}
    test = {"format": "MotionDataset", "root": "THEIRS", "subset": "val", "samples": 4, **places}
    stored["config"] |= {"output_dir": "THEIRS", "DATASET": places}
    file.write_text(json.dumps(stored | {"model_name": "..", "trained_on": {"test": test, **places}}))
    cfg = model_config("shipped", reads_data=reads_data)
    assert "THEIRS" not in str(cfg) and Path(cfg.output_dir) == Path("output/shipped")


@pytest.mark.parametrize(
    ("name", "overrides", "folder"),
    [
        ("net_best.pdparams", [], "output/net"),
        ("net_epoch_00003.pdparams", [], "output/net"),
        ("...pdparams", [], "output/model"),
        ("net_best.pdparams", ["model_name=mine"], "output/mine"),
        ("net_best.pdparams", ["output_dir=mine"], "mine"),
    ],
)
def test_results_go_where_the_users_own_words_say(name, overrides, folder):
    assert Path(model_config(weights_with("model_name='..'", name=name), None, overrides).output_dir) == Path(folder)


def test_renamed_weights_write_under_their_model_name_unless_another_models_run_is_there():
    def folder():
        return Path(model_config("final.pdparams").output_dir)

    weights_with("model_name=net", name="final.pdparams")
    assert folder() == Path("output/net")
    Path("output/net").mkdir(parents=True)
    Path("output/net/config.yaml").touch()
    weights_with("model_name=net", "seed=1", name="output/net/net_best.pdparams")
    assert folder() == Path("output/final")
    shutil.copy("final.pdparams", "output/net/net_epoch_00001.pdparams")
    assert folder() == Path("output/net")


def test_generated_clips_are_read_at_a_stored_root_and_never_written_there(tmp_path):
    def clips(*overrides):
        dataset = open_split(model_config("theirs.pdparams", None, overrides, reads_data=True), "test")
        return len(dataset), Path(dataset.path(0)).resolve().is_relative_to(tmp_path / "clips")

    weights_with()
    assert clips() == (4, False) and not Path("clips").exists()
    assert clips("DATASET.test.root=clips") == (4, True)
    assert clips("DATASET.test.samples=8") == (8, False)
    assert clips() == (4, True)


@pytest.mark.parametrize("stored", [[], ["DATASET.class_names=[down, left, right, up]"]])
def test_a_label_list_that_contradicts_the_weights_is_an_error(stored):
    Path("labels.txt").write_text("up\nright\nleft\ndown\n")
    with pytest.raises(ReelkitError, match=r"labels\.txt"):
        Predictor(weights_with(*stored), overrides=["DATASET.label_list=labels.txt"])


@pytest.mark.parametrize("edit", [lambda names: names[1:], lambda names: ["another", *names]])
def test_class_names_that_do_not_fit_an_exports_graph_are_an_error(edit):
    pytest.importorskip("onnxruntime")
    file = shutil.copytree(RELEASED_EXPORT, Path("shipped")) / "reelkit_onnx.json"
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"class_names": edit(stored["class_names"])}))
    with pytest.raises(WeightsError, match=r"reelkit_onnx\.json has \d class_names for a graph of"):
        Predictor("shipped").predict(np.zeros((8, 64, 64, 3), np.uint8))
