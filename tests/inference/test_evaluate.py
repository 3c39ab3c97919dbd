import csv
import errno
import json
import os
import re
from pathlib import Path

import numpy as np
import paddle
import pytest

from toolkit import METRIC, get_config, test_model
from toolkit.cli import main
from toolkit.errors import DataError, JobError, WeightsError
from toolkit.inference.engine import Engine, GraphNetwork
from toolkit.inference.evaluate import evaluate
from toolkit.inference.runners import Outputs
from toolkit.loader.splits import open_split
from toolkit.modeling.weights.files import read_arrays, write_weights
from toolkit.runs.description import Description
from toolkit.runs.folder import RunFolder
from toolkit.target import Target

from support.evaluated import engine_of, evaluation_of, saved_model
from support.tiny import CLASSES, ROOT, run_main, write_config

TEN_CROPS = "PIPELINE.test.transform.1={TenCrop: {target_size: 32}}"


@pytest.fixture
def config_path(tmp_path):
    return write_config(tmp_path, train=3, valid=7)


@pytest.fixture
def weights(config_path):
    saved_model(get_config(config_path), path := config_path.with_name("tiny.pdparams"))
    return path


def evaluated(config_path, *overrides, **options):
    cfg = get_config(config_path, overrides)
    model = saved_model(cfg, config_path.with_name("tiny.pdparams"))
    return evaluation_of(engine_of(model, cfg), cfg, **options)


def rows_of(folder):
    with Path(folder, "test", "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("views", [[], [TEN_CROPS]], ids=["one view", "ten views"])
@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_scores_are_those_of_the_model_on_each_item_alone(config_path, weights, batch_size, views):
    cfg = get_config(config_path, views)
    model, dataset = saved_model(cfg, weights), open_split(cfg, "test")
    logits = [model([paddle.to_tensor(dataset[index][0][None])], mode="test") for index in range(7)]
    expected = paddle.nn.functional.softmax(paddle.concat(logits)).numpy()

    evaluation = evaluated(config_path, f"DATASET.test_batch_size={batch_size}", *views)
    assert evaluation.predictions.predicted.tolist() == expected.argmax(axis=1).tolist()
    assert evaluation.predictions.scores == pytest.approx(expected.max(axis=1), abs=1e-5)
    assert evaluation.top1 == (expected.argmax(axis=1) == dataset.labels).sum() / 7
    assert evaluation.loss == pytest.approx(-np.log(expected[range(7), dataset.labels]).mean(), rel=1e-4)


def test_views_run_in_chunks_in_evaluation_mode(config_path, weights):
    cfg = get_config(config_path, [TEN_CROPS, "DATASET.test_batch_size=2"])
    model, calls = saved_model(cfg, weights), []
    model.register_forward_pre_hook(lambda layer, args: calls.append((args[0][0].shape[0], layer.training)))
    model.train()
    evaluation = evaluation_of(engine_of(model, cfg), cfg, limit=1)
    assert calls == [(4, False)] * 5
    assert evaluation.metrics["samples"] == 2


def test_probabilities_are_not_put_through_softmax_again():
    network = GraphNetwork(lambda samples: Outputs(None, samples[:, 0], None), gives_probabilities=True)
    assert Engine(network, Target(count=2)).probabilities(np.array([[[0.9, 0.1], [0.5, 0.5]]]), None)[
        0
    ] == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize("batch_size", [1, 4])
def test_an_unreadable_sample_counts_as_wrong_and_is_listed(config_path, weights, caplog, batch_size):
    whole = evaluated(config_path).predictions
    lost = int(np.flatnonzero(whole.labels == whole.predicted)[0])
    cfg = get_config(config_path, [f"DATASET.test_batch_size={batch_size}"])
    path = open_split(cfg, "test").path(lost)
    Path(path).write_bytes(b"not a video")
    with pytest.raises(DataError, match="1 of the 7 test samples"):
        test_model(cfg, weights)

    cfg.DATASET.max_unreadable = 0.2
    metrics = test_model(cfg, weights)
    assert (metrics["samples"], metrics["top1"], metrics["unreadable"]) == (7, (whole.correct - 1) / 7, [path])
    assert rows_of(cfg.output_dir)[1 + lost] == [path, CLASSES[whole.labels[lost]], "", ""]
    assert f"{path} counts as wrong" in caplog.text


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("split", "error"), [("test", WeightsError), ("valid", JobError)])
def test_scores_that_are_not_finite_are_an_error(config_path, weights, value, split, error):
    cfg = get_config(config_path)
    model = saved_model(cfg, weights)
    model.head.fc.bias.set_value(np.array([value, 0, 0], "float32"))
    with pytest.raises(error, match=r"0\.mp4 are NaN or infinite"):
        evaluation_of(engine_of(model, cfg), cfg, split)


def test_the_result_files_and_the_summary(config_path, weights, capsys):
    cfg = get_config(config_path)
    metrics = test_model(cfg, weights)
    assert json.loads(Path(cfg.output_dir, "test", "metrics.json").read_text()) == metrics
    assert set(metrics) == {
        "samples",
        "top1",
        "balanced_top1",
        "roc_auc",
        "per_class",
        "unscored",
        "unreadable",
        "cautions",
    }
    assert {name: row["samples"] for name, row in metrics["per_class"].items()} == {"blue": 3, "green": 2, "red": 2}

    header, *rows = rows_of(cfg.output_dir)
    assert header == ["path", "label", "predicted", "score"]
    assert [(Path(row[0]).stem, row[1]) for row in rows] == [(str(i), CLASSES[i % 3]) for i in range(7)]
    assert all(re.fullmatch(r"[01]\.\d{6}", row[3]) for row in rows)
    correct = sum(row[1] == row[2] for row in rows)
    assert metrics["top1"] == correct / 7
    assert capsys.readouterr().out == ""
    assert main(["--test", "-c", str(config_path), "-w", str(weights)]) == 0
    printed = capsys.readouterr().out
    assert f"({correct} of 7; 95% interval" in printed and printed.endswith(f"Caution: {metrics['cautions'][-1]}\n")
    assert "Confusion matrix" in Path(cfg.output_dir, "test", "report.html").read_text(encoding="utf-8")


def test_a_report_that_cannot_be_written_fails_the_test_and_leaves_no_older_one(config_path, weights, monkeypatch):
    def full_disk(source, target, replace=os.replace):
        if Path(target).name == "report.html":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    cfg = get_config(config_path)
    (folder := Path(cfg.output_dir, "test")).mkdir(parents=True)
    (folder / "report.html").write_text("of an earlier model")
    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(JobError, match=r"report\.html: No space"):
        test_model(cfg, weights)
    assert (folder / "metrics.json").exists() and not (folder / "report.html").exists()


def test_results_follow_their_run_if_a_new_one_begins_during_the_test(config_path, weights, monkeypatch):
    def start_a_new_run_first(*arguments, **options):
        with RunFolder(Description.of_run(cfg, Target())):
            return evaluate(*arguments, **options)

    cfg = get_config(config_path)
    with RunFolder(Description.of_run(cfg, Target())):
        test_model(cfg, weights)
    assert Path(cfg.output_dir, "test/metrics.json").exists()
    monkeypatch.setattr("toolkit.tasks.test.evaluate", start_a_new_run_first)
    metrics = test_model(cfg, weights)
    assert not list(Path(cfg.output_dir).glob("test/*"))
    assert json.loads(Path(cfg.output_dir, "previous/001/test/metrics.json").read_text()) == metrics


def test_a_test_on_the_training_list_is_cautioned_in_its_metrics(config_path, weights):
    cfg = get_config(config_path)
    write_weights(weights, read_arrays(weights), Description.of_run(cfg, Target.of(CLASSES)).metadata())
    assert "too good" not in str(test_model(cfg, weights)["cautions"])
    cfg.DATASET.test.file_path = cfg.DATASET.train.file_path
    assert "too good" in test_model(cfg, weights)["cautions"][0]


def test_classes_without_names_are_ids_and_over_five_have_a_top5(config_path, weights):
    cfg = get_config(config_path, ["DATASET.class_names=null", "MODEL.head.num_classes=6"])
    saved_model(cfg, weights)
    metrics = test_model(cfg, weights)
    assert list(metrics["per_class"]) == list("012345") and metrics["top5"] >= metrics["top1"]
    assert [row[1] for row in rows_of(cfg.output_dir)[1:]] == list("0120120")


def test_the_metric_in_the_docs_works(config_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "evaluation.md").read_text(), re.DOTALL)[1]
    (source := config_path.with_name("my_metric.py")).write_text(example)
    cfg = get_config(config_path)
    metrics = evaluated(config_path, f"imports={[*cfg.imports, str(source)]}", "METRIC.name=MeanRecall").metrics
    assert metrics["mean_recall"] == pytest.approx(np.mean([row["recall"] for row in metrics["per_class"].values()]))
    json.dumps(metrics)


def test_a_users_metric_gives_valid_json_and_cannot_replace_the_standard_keys(config_path):
    @METRIC.register()
    class Careless:
        def update(self, labels, predicted, probabilities):
            predicted[:] = labels

        def result(self):
            return {"top1": 2.0, "undefined": np.float32("nan"), "counts": {0: np.arange(2)}}

    metrics = evaluated(config_path, "METRIC.name=Careless").metrics
    assert metrics == evaluated(config_path).metrics | {"undefined": None, "counts": {"0": [0, 1]}}


@pytest.mark.parametrize(("samples", "batch_size"), [(7, 2), pytest.param(2, 1, marks=pytest.mark.slow)])
def test_three_ranks_give_the_result_of_one(tmp_path, samples, batch_size):
    config_path = write_config(tmp_path, train=3, valid=samples)
    (tmp_path / "data" / "val" / "green" / "1.mp4").write_bytes(b"not a video")
    overrides = ["DATASET.max_unreadable=0.5", f"DATASET.test_batch_size={batch_size}"]
    saved_model(cfg := get_config(config_path, overrides), weights := tmp_path / "tiny.pdparams")
    alone = test_model(cfg, weights)

    options = [word for override in [*overrides, f"output_dir={tmp_path / 'ranks'}"] for word in ("-o", override)]
    done = run_main("--test", "-c", config_path, "-w", weights, "--nproc", 3, *options, cwd=tmp_path)
    assert json.loads((tmp_path / "ranks" / "test" / "metrics.json").read_text()) == alone
    assert [row[:3] for row in rows_of(tmp_path / "ranks")] == [row[:3] for row in rows_of(cfg.output_dir)]
    assert done.stdout.count("\ntop1 ") == 1
