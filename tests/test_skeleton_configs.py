"""PaddleVideo's 15 skeleton and feature configs. `make parity` checks their items and scores."""

import csv
import json
import pickle

import numpy as np
import paddle
import pytest
from fastapi.testclient import TestClient

from toolkit import DataError, Predictor, build_dataloader, build_dataset, build_model, export, get_config, train_model
from toolkit.cli import main
from toolkit.serving.app import create_app
from toolkit.serving.limits import Limits
from toolkit.solver.schedules import build_schedule

from support.deployed import needs_converter
from support.shrink import as_flags
from support.skeletons import MATERIAL, SAMPLES, config_named, shrunk
from support.training import difference

NAMES = sorted(path.stem for path in MATERIAL.glob("configs/*.yaml"))
FAMILIES = ["stgcn_ntucs", "agcn_fsd", "agcn2s_ntucs_bone", "ctrgcn_ntucs_joint", "posec3d", "attention_lstm_youtube8m"]
QUICK = ("agcn_fsd", "attention_lstm_youtube8m")

pytestmark = pytest.mark.usefixtures("shared")


def facts_of(name):
    return json.loads((MATERIAL / "facts" / f"{name}.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_learning_rates(name):
    cfg = get_config(config_named(name))
    schedule = build_schedule(cfg.OPTIMIZER.learning_rate, cfg.epochs)
    rates = [schedule.at(epoch, 0, 10) for epoch in range(cfg.epochs)]
    assert rates == pytest.approx(facts_of(name)["lr_at_epoch_start"], rel=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_weight_names_shapes_and_decay(name):
    facts = facts_of(name)
    with paddle.LazyGuard():
        model = build_model(get_config(config_named(name)).MODEL)
    aliases = {alias: facts["weights"][own] for alias, own in facts["aliases"].items()}
    shapes = {key: value.shape for key, value in model.state_dict().items()}
    assert shapes == facts["weights"] | aliases | facts["derived_buffers"]
    special = {
        key for key, value in model.named_parameters() if value.regularizer or value.optimize_attr["learning_rate"] != 1
    }
    assert special == facts["training_attributes"].keys()


def saved(sample, folder):
    path = folder / ("one.pkl" if isinstance(sample, dict) else "one.npy")
    path.write_bytes(pickle.dumps(sample)) if isinstance(sample, dict) else np.save(path, sample)
    return path


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in NAMES]
)
def test_a_shrunk_copy_trains_tests_predicts_and_serves(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides, first = shrunk(name, tmp_path)
    common, labelled = ["-c", str(config_named(name)), *as_flags(overrides)], "fsd" not in name
    assert main([*common, *["--validate"] * labelled]) == 0
    (weights,) = (tmp_path / "out").glob("*_best.pdparams")
    assert main([*common, "--test", "-w", str(weights)]) == 0

    predictor = Predictor(weights)
    scores = predictor.probabilities(path := saved(first, tmp_path))
    np.testing.assert_array_equal(predictor.probabilities(first), scores)
    with TestClient(create_app(predictor, Limits())) as client:
        answer = client.post("/predict?frames=2", files={"file": (path.name, path.read_bytes())}).json()
    assert list(predictor.events(first, 0.1, fps=30)) or "lstm" in name
    assert answer["top"] == predictor.predict(path) and len(answer["frames"]) == 2
    assert len(list(predictor.timeline(first, 0.1))) > 1
    if labelled:
        metrics = json.loads((tmp_path / "out" / "test" / "metrics.json").read_text())
        assert metrics["samples"] == SAMPLES and ("gap" if "lstm" in name else "top5") in metrics
        row = (tmp_path / "out" / "test" / "probabilities.csv").read_text().splitlines()[1].split(",")
        np.testing.assert_allclose(np.array(row[-len(scores) :], float), scores, atol=1e-4)
    else:
        header, *rows = csv.reader((tmp_path / "submission.csv").read_text().splitlines())
        assert header == ["sample_index", "predict_category"]
        named = [f"{tmp_path}/data/data.npy[{index}]" for index in range(SAMPLES)]
        assert rows == [[str(index), str(predictor.predict(each)[0]["id"])] for index, each in enumerate(named)]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_resuming_is_exact(name, tmp_path):
    overrides, _ = shrunk(name, tmp_path)
    for folder, epochs, resume in (("whole", 2, False), ("parts", 1, False), ("parts", 2, True)):
        cfg = get_config(config_named(name), [*overrides, f"epochs={epochs}", f"output_dir={tmp_path / folder}"])
        train_model(cfg, validate=False, resume=resume)
    assert difference(tmp_path / "whole", tmp_path / "parts") == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_paddlevideos_own_training_state_resumes(name, tmp_path):
    cfg = get_config(config_named(name), [*shrunk(name, tmp_path)[0], "epochs=2", "resume_epoch=1"])
    model, stem = build_model(cfg.MODEL), f"{cfg.output_dir}/{cfg.model_name}_epoch_00001"
    optimizer = vars(paddle.optimizer)[cfg.OPTIMIZER.name](0.01, parameters=model.parameters())
    batch = next(iter(build_dataloader(build_dataset((cfg.DATASET.train, cfg.PIPELINE.train)), 2)))
    model(batch.to_model(), mode="train")["loss"].backward()
    optimizer.step()
    paddle.save(model.state_dict(), f"{stem}.pdparams")
    paddle.save(optimizer.state_dict(), f"{stem}.pdopt")
    train_model(cfg, validate=False)
    assert [json.loads(line)["epoch"] for line in (tmp_path / "out" / "metrics.jsonl").read_text().splitlines()] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=needs_converter)])
@pytest.mark.parametrize("name", FAMILIES)
def test_an_export_agrees_with_its_checkpoint(name, format, tmp_path):
    overrides, first = shrunk(name, tmp_path)
    cfg, weights = get_config(config_named(name), overrides), tmp_path / "released.pdparams"
    paddle.save(build_model(cfg.MODEL).state_dict(), str(weights))
    exported, eager = Predictor(export(weights, format, config=cfg)), Predictor(weights, cfg)
    np.testing.assert_allclose(exported.probabilities(first), eager.probabilities(first), atol=1e-4)
    np.testing.assert_allclose(exported.embed(first), eager.embed(first), rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize(("fault", "message"), [(0, "is empty"), (np.nan, "joint 3 is NaN in frame 2")])
def test_a_bad_sample_is_named(fault, message, tmp_path):
    cfg = get_config(config_named("stgcn_ntucs"), shrunk("stgcn_ntucs", tmp_path)[0])
    data = np.load(cfg.DATASET.test.file_path)
    data[(1, 0, 2, 3) if np.isnan(fault) else 1] = fault
    np.save(cfg.DATASET.test.file_path, data)
    with pytest.raises(DataError, match=rf"data\.npy\[1\] \(take1\): .*{message}"):
        build_dataset((cfg.DATASET.test, cfg.PIPELINE.test))[1]


@pytest.mark.parametrize("name", ["agcn_fsd", "posec3d", "attention_lstm_youtube8m"])
def test_check_reads_every_split(name, tmp_path, capsys):
    main(["-c", str(config_named(name)), *as_flags(shrunk(name, tmp_path)[0]), "--check"])
    report = capsys.readouterr().out
    assert f"test: {SAMPLES} samples, 0 unreadable" in report and "different labels" not in report
