import csv
import json
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

from toolkit import Predictor, fit
from toolkit.cli import main
from toolkit.errors import WeightsError
from toolkit.fitting import clock
from toolkit.modeling.weights.files import read_metadata
from toolkit.runs.description import Description
from toolkit.serving.app import create_app
from toolkit.serving.limits import Limits

from support.deployed import needs_converter
from support.labels import COLOURS, write_patches
from support.tiny import read_metrics, run_main, write_config


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def results_of(run):
    table = np.array([[float(row[name]) for name in COLOURS] for row in rows_of(run / "test" / "probabilities.csv")])
    return json.loads((run / "test" / "metrics.json").read_text()), rows_of(run / "test" / "predictions.csv"), table


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    return write_patches(tmp_path_factory.mktemp("labels") / "patches")


@pytest.fixture(scope="module")
def training(patches):
    config = write_config(patches.parent / "tiny")
    return ["-c", str(config), "--data", str(patches), "-o", "DATASET.batch_size=8"]


@pytest.fixture(scope="module")
def run(training, patches):
    changes = ["-o", "MIX={name: VideoMix}", "-o", "MODEL.head.ls_eps=0.05", "-o", "epochs=4"]
    assert main([*training, *changes, "--validate", "--recall", "0.8"]) == 0
    return patches.parent / "tiny" / "out"


def test_training_keeps_the_best_map_and_a_test_agrees_with_scikit_learn(run, capsys):
    assert main(["--test", "-w", str(run / "tiny_best.pdparams"), "--trust_imports"]) == 0
    metrics, rows, probabilities = results_of(run)
    labels = np.array([[name in row["labels"].split(";") for name in COLOURS] for row in rows])
    assert metrics["map"] == pytest.approx(average_precision_score(labels, probabilities), abs=1e-12)
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(labels, probabilities), abs=1e-12)
    assert metrics["map"] == max(row["val_map"] for row in read_metrics(run)) > 0.9
    summary = json.loads((run / "summary.json").read_text())
    for name, row in metrics["per_class"].items():
        assert row["threshold"] == summary["thresholds"][name]["threshold"] and row["recall"] >= 0.8
    assert "false alarms" in capsys.readouterr().out
    for page in (run / "report.html", run / "test" / "report.html"):
        assert page.read_text().count("<svg") == 3 and "could not be drawn" not in page.read_text()


def test_the_weights_know_their_kind_and_a_threshold_can_be_replaced(run, patches):
    weights = run / "tiny_best.pdparams"
    assert read_metadata(weights)["multi_label"] and b'{"version": 2, "crc32"' in weights.read_bytes()
    stored = json.loads((run / "summary.json").read_text())["thresholds"]
    for threshold in (None, 0, 1):
        predictor = Predictor(weights, trust_imports=True, threshold=threshold)
        answer = predictor.answer(patches / "val3.png")
        cuts = {name: row["threshold"] if threshold is None else threshold for name, row in stored.items()}
        assert answer["labels"] == [entry["name"] for entry in answer["top"] if entry["score"] >= cuts[entry["name"]]]
        assert sum(entry["score"] for entry in answer["top"]) > 1.1


def test_the_server_gives_the_labels(run, patches):
    predictor, picture = Predictor(run / "tiny_best.pdparams", trust_imports=True), patches / "val3.png"
    with TestClient(create_app(predictor, Limits(), None)) as client:
        answer = client.post("/predict?topk=1", files={"file": picture.read_bytes()}).json()
    assert len(answer["top"]) == 1 and {"blue", "green"} <= set(answer["labels"])
    assert answer["labels"] == predictor.answer(picture)["labels"]


def test_weights_of_version_2_still_open():
    target = Description.of_weights(Path(__file__).parents[1] / "fixtures" / "several_labels_v2.pdparams").target
    assert target.multi_label and target.decide(np.array([[0.3, 0.6]])).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--recall", "0.9"], "--validate"),
        (["--validate", "--recall", "0.9", "--false_alarms", "0.1"], "only one"),
        (["--validate", "--false_alarms", "2/h"], "time ranges"),
        (["--alarm", "gren"], "green"),
    ],
)
def test_what_cannot_work_is_refused_before_the_folder_is_touched(training, tmp_path, capsys, flags, words):
    assert main([*training, "-o", f"output_dir={tmp_path / 'out'}", *flags]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_finished_run_of_one_label_gets_thresholds_without_training_again(tmp_path, capsys):
    command, run = ["-c", str(write_config(tmp_path, valid=7)), "--validate"], tmp_path / "out"
    assert main(command) == 0
    history = read_metrics(run)
    assert main([*command, "--resume", "--alarm", "red", "--false_alarms", "0.01"]) == 0
    assert "too few held-out samples" in capsys.readouterr().out and read_metrics(run) == history
    assert main(["--test", "-w", str(run / "tiny_best.pdparams"), "--trust_imports"]) == 0
    metrics, rows, probabilities = results_of(run)
    labels = [COLOURS.index(row["label"]) for row in rows]
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(labels, probabilities, multi_class="ovr"))
    assert metrics["balanced_top1"] == pytest.approx(balanced_accuracy_score(labels, probabilities.argmax(axis=1)))
    assert list(metrics["thresholds"]) == ["red"] and metrics["thresholds"]["red"]["false_alarms"] == 0
    raised = probabilities[:, 2] >= metrics["thresholds"]["red"]["threshold"]
    assert [row["over_threshold"] == "red" for row in rows] == raised.tolist()


def test_a_fit_needs_no_config(patches, monkeypatch, tmp_path):
    def unreachable(name):
        raise WeightsError(name)

    monkeypatch.setattr(clock, "locate", unreachable)
    monkeypatch.chdir(tmp_path)
    result = fit(patches, false_alarms=0.1, overrides=["LINEAR_FIT.copies=0"])
    assert result.estimate["low"] < result.estimate["map"] <= result.estimate["high"] and result.validation["map"] > 0.9
    assert all(row["false_alarms"] <= 0.1 for row in result.thresholds.values())
    assert "could not be drawn" not in result.report.read_text()
    assert set(Predictor(result.weights).answer(patches / "val5.png")["labels"]) == {"blue", "red"}


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
def test_an_export_gives_the_same_answer(run, patches, format):
    weights = run / "tiny_best.pdparams"
    assert main(["--export", "-w", str(weights), "--trust_imports", "--format", format]) == 0
    assert json.loads((run / "export" / f"reelkit_{format}.json").read_text())["format_version"] == 2
    exported, eager = Predictor(run / "export"), Predictor(weights, trust_imports=True)
    assert exported.target == eager.target
    picture = patches / "val3.png"
    assert exported.probabilities(picture) == pytest.approx(eager.probabilities(picture), abs=1e-4)


@pytest.mark.slow
def test_two_ranks_train_and_give_the_figures_of_one(training, tmp_path):
    run = tmp_path / "out"
    run_main(*training, "-o", f"output_dir={run}", "--validate", "--nproc", 2)
    assert main(["--test", "-w", str(run / "tiny_best.pdparams"), "--trust_imports"]) == 0
    assert results_of(run)[0]["map"] == json.loads((run / "summary.json").read_text())["validation"]["map"]
