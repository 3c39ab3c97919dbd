"""Files that the first release wrote must open whole. `write.py`, beside them, made them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from toolkit import Predictor, get_config, train_model
from toolkit.cli import main
from toolkit.loader.media.cache_entry import Entry, VideoFacts, decode
from toolkit.modeling.weights.files import read_arrays
from toolkit.training.records import Records

from support.deployed import assert_agrees, predictions_in
from support.tiny import read_metrics, write_clip

RELEASED = Path(__file__).parent / "fixtures" / "release_0.1.0"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(RELEASED, tmp_path / "run")


@pytest.mark.parametrize("name", ["net_best.pdparams", "export"])
def test_weights_and_an_export_answer_as_they_did(name):
    if name == "export":
        pytest.importorskip("onnxruntime")
    predictor, frames = Predictor(RELEASED / name), np.random.default_rng(0).integers(0, 256, (6, 8, 16, 3), np.uint8)
    assert predictor.class_names == ["a", "b"]
    assert predictor.probabilities(frames) == pytest.approx(EXPECTED["probabilities"], abs=1e-5)


def test_its_config_and_state_resume_to_the_weights_of_an_unbroken_run(run, monkeypatch):
    monkeypatch.setattr(Records, "write_report", lambda *_: None)
    result = train_model(get_config(run / "config.yaml", ["epochs=2"]), validate=False, resume=True)
    assert read_arrays(result.weights)["head.fc.bias"] == pytest.approx(EXPECTED["bias_after_epoch_2"], abs=1e-6)
    assert read_metrics(run)[0] == read_metrics(RELEASED)[0] and len(read_metrics(run)) == 2

    old, new = (dict(np.load(run / f"debug/epoch_0000{epoch}_step_000001.npz")) for epoch in (1, 2))
    assert {name: array.shape for name, array in old.items()} == {name: array.shape for name, array in new.items()}
    assert old["version"] == new["version"] and "output/head" in old


def test_an_entry_of_the_frame_cache_gives_its_frames():
    with open(RELEASED / "grey.frames", "rb") as file:
        entry = Entry(file)
        frames = [decode(entry.frame(number), "raw", width=8) for number in range(2)]
    assert entry.facts == VideoFacts(count=2, size=(8, 4), stored_size=(8, 4), fps=8)
    np.testing.assert_array_equal(frames, [np.full((4, 8, 3), level) for level in (10, 200)])


def test_its_export_is_tested_on_a_whole_folder_with_its_own_views_and_a_warning(run, caplog, capsys):
    pytest.importorskip("onnxruntime")
    for index in range(10):
        write_clip(Path("clips", "ab"[index % 2], f"{index}.mp4"), index % 3, seed=index)
    assert main(["--test", "-w", "run/export"]) == 2
    assert "Give the samples with --data" in capsys.readouterr().err
    assert main(["--test", "-w", "run/export", "--data", "clips"]) == 0
    assert "run/export does not record its training data" in caplog.text
    tested = predictions_in(run)
    assert len(tested) == 10
    assert_agrees(Predictor("run/export"), tested)

    one_view = ["DATASET.test.num_ensemble_views=1", "DATASET.test.num_spatial_crops=1"]
    with pytest.raises(AssertionError):
        assert_agrees(Predictor("run/export", overrides=one_view), tested)
