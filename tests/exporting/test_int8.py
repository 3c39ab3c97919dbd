import json
import shutil
from collections import Counter

import numpy as np
import pytest

from toolkit import ConfigError, DataError, Predictor, export
from toolkit.cli import main
from toolkit.config.node import copied
from toolkit.exporting.int8.samples import calibrating_and_checking

from support.deployed import needs_converter, tiny_weights
from support.media import moving_frames

pytestmark = needs_converter


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """PP-TSM, for its shift and its leaky ReLU."""
    return tiny_weights(
        tmp_path_factory.mktemp("run"),
        "MODEL.backbone.name=ResNetTweaksTSM",
        "MODEL.backbone.width=16",
        "MODEL.head.in_channels=32",
    )


@pytest.fixture(scope="module")
def folder(run):
    assert main(["--export", "--precision", "int8", "-w", str(run[1]), "-o", f"output_dir={run[0].output_dir}"]) == 0
    return run[1].parent / "out" / "export"


def paths(clips):
    return [sample.path for sample in clips.samples]


def test_the_export_records_its_agreement_and_answers_as_the_weights_do(run, folder):
    described = json.loads((folder / "reelkit_onnx.json").read_text())
    assert (described["precision"], described["format_version"]) == ("int8", 2)
    assert described["quantisation"]["agreement"] >= 0.98 and described["quantisation"]["int8_layers"] > 0
    assert {path.name for path in folder.iterdir()} == {"model.onnx", "reelkit_onnx.json"}
    found, expected = (Predictor(model).embed(moving_frames(8)) for model in (folder, run[1]))
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.15


def test_the_shift_leaves_the_chain_of_bytes_unbroken(folder, tmp_path):
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "as_run.onnx"), 3
    onnxruntime.InferenceSession(folder / "model.onnx", options)
    ops = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    assert ops["QLinearConv"] >= 9 and ops["QuantizeLinear"] == 1 and ops["DequantizeLinear"] <= 2, ops
    assert ops["Transpose"] <= 4, ops


def test_no_sample_both_calibrates_and_checks_and_held_out_ones_are_checked_first(run, caplog):
    caplog.set_level("INFO", "toolkit")
    calibrating, checking = map(paths, calibrating_and_checking(run[0], None))
    assert len({*calibrating, *checking}) == len(calibrating) + len(checking)
    held_out = [path for path in checking if "/val/" in path]
    assert len(held_out) == 6 and checking[:6] == held_out and calibrating
    assert "are training samples" not in caplog.text
    only_train = copied(run[0])
    del only_train.DATASET["valid"], only_train.DATASET["test"]
    calibrating_and_checking(only_train, None)
    assert "2 of the 2 samples for the check are training samples" in caplog.text


def test_given_data_needs_neither_labels_nor_the_models_classes(run, tmp_path):
    files = sorted((run[1].parent / "data").rglob("*.mp4"))
    for number, file in enumerate(files):
        for place in (tmp_path / "loose", tmp_path / "other" / "xy"[number % 2]):
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place / f"{number}.mp4")
    for name in ("loose", "other"):
        found = [path for clips in calibrating_and_checking(run[0], tmp_path / name) for path in paths(clips)]
        assert sorted(found) == sorted(map(str, (tmp_path / name).rglob("*.mp4")))


def test_an_unreadable_sample_is_named_once_and_left_out(run, tmp_path, caplog):
    for number in range(6):
        shutil.copy(next((run[1].parent / "data").rglob("*.mp4")), tmp_path / f"{number}.mp4")
    checking = calibrating_and_checking(run[0], tmp_path)[1]
    with open(broken := paths(checking)[0], "wb") as file:
        file.write(b"not a video")
    assert len(list(checking)) == len(list(checking)) == 3
    assert sum(f"{broken} is left out" in record.getMessage() for record in caplog.records) == 1


def test_requests_that_cannot_be_met(run, tmp_path):
    with pytest.raises(ConfigError, match="--format onnx"):
        export(run[1], "paddle", precision="int8")
    with pytest.raises(ConfigError, match="no precision 'int4'"):
        export(run[1], precision="int4")
    missing = [f"DATASET.{split}.file_path={tmp_path / 'gone'}" for split in ("train", "valid", "test")]
    with pytest.raises(DataError, match="--data"):
        export(run[1], precision="int8", overrides=[*missing, f"output_dir={tmp_path}"])


@pytest.mark.slow
def test_a_refusal_leaves_the_earlier_export_whole(run, folder, monkeypatch, capsys):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr("toolkit.exporting.int8.search.agreeing", lambda _, found, __: np.arange(len(found)) > 0)
    words = ["-w", str(run[1]), "--data", str(run[1].parent / "data"), "-o", f"output_dir={folder.parent}"]
    assert main(["--export", "--precision", "int8", *words]) == 1
    assert "Nothing was exported" in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
