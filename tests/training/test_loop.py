import logging
import shutil

import numpy as np
import pytest

from toolkit import DataError, WeightsError, build_model, get_config, train_model
from toolkit.errors import JobError
from toolkit.inference.engine import open_engine
from toolkit.modeling.weights.files import amend_metadata, read_arrays, read_metadata
from toolkit.training.progress import Progress

from support.evaluated import evaluation_of
from support.saved_runs import checkpoints_of
from support.tiny import read_metrics, write_config
from support.training import FAULTY, SMOOTH, difference, last_weights, train

FROZEN_RATE = "OPTIMIZER.learning_rate=0"


def samples_of(row):
    return round(row["samples_per_second"] * row["seconds"])


def test_accumulation_gives_the_weights_of_the_larger_batch(config, tmp_path):
    accumulate = "GRADIENT_ACCUMULATION.global_batch_size=4"
    train(config, tmp_path / "whole", *SMOOTH)
    train(config, tmp_path / "halves", *SMOOTH, "DATASET.batch_size=2", accumulate)
    train(config, tmp_path / "small", *SMOOTH, "DATASET.batch_size=2")
    assert difference(tmp_path / "whole", tmp_path / "halves") < 1e-5
    assert difference(tmp_path / "whole", tmp_path / "small") > 1e-3


def test_a_last_short_group_is_an_update_of_full_weight(config, tmp_path):
    unclipped = [*SMOOTH, "OPTIMIZER.grad_clip=null"]
    train(config, tmp_path / "whole", *unclipped, "DATASET.batch_size=12")
    train(config, tmp_path / "short", *unclipped, "GRADIENT_ACCUMULATION.global_batch_size=20")
    assert difference(tmp_path / "whole", tmp_path / "short") < 1e-5


@pytest.mark.parametrize(
    ("overrides", "flags", "samples"),
    [([], {"max_iters": 2}, 8), (["epoch_size=4"], {}, 4), (["DATASET.batch_size=64"], {}, 12)],
)
def test_the_length_of_an_epoch(config, tmp_path, overrides, flags, samples):
    train(config, tmp_path, *overrides, **flags)
    assert [samples_of(row) for row in read_metrics(tmp_path)] == [samples, samples]


def test_without_validation_the_best_weights_are_the_last(config, tmp_path):
    train(config, tmp_path, "epochs=3", "keep_checkpoints=1")
    best = read_arrays(tmp_path / "tiny_best.pdparams")
    assert all(np.array_equal(best[key], array) for key, array in last_weights(tmp_path).items())
    assert [path.name for path in tmp_path.glob("*_epoch_*.pdparams")] == ["tiny_epoch_00003.pdparams"]


@pytest.mark.parametrize("extra", [[], ["EMA.decay=0.9"], ["PRECISEBN.num_iters_preciseBN=2", "MIX={name: Mixup}"]])
def test_validation_is_the_test_of_the_saved_weights(config, tmp_path, extra):
    cfg = train(config, tmp_path, *extra, validate=True)
    for row in read_metrics(tmp_path):
        tested = evaluation_of(open_engine(checkpoints_of(cfg).epoch_path(row["epoch"]), cfg), cfg)
        assert (row["val_top1"], row["val_loss"]) == (tested.top1, tested.loss)


@pytest.mark.parametrize("extra", ["EMA.decay=0.9", "PRECISEBN.preciseBN_interval=1"])
def test_averaging_changes_the_saved_weights_but_not_the_training(config, tmp_path, extra):
    train(config, tmp_path / "plain")
    train(config, tmp_path / "extra", extra, validate=True)
    plain, other = (read_metrics(tmp_path / name) for name in ("plain", "extra"))
    assert [row["train_loss"] for row in plain] == [row["train_loss"] for row in other]
    assert difference(tmp_path / "plain", tmp_path / "extra") > 1e-4


def test_fine_tuning_replaces_the_classifier_and_does_not_read_pretrained(config, tmp_path):
    train(config, tmp_path / "source", "epochs=1")
    missing = f"MODEL.backbone.pretrained={tmp_path / 'missing.pdparams'}"
    more_classes = ["MODEL.head.num_classes=4", "DATASET.class_names=[a, b, c, d]"]
    weights = tmp_path / "source" / "tiny_best.pdparams"
    train(config, tmp_path / "tuned", missing, *more_classes, FROZEN_RATE, weights=weights)
    tuned = last_weights(tmp_path / "tuned")
    assert tuned["head.fc.weight"].shape == (8, 4)
    assert np.array_equal(tuned["backbone.conv.weight"], read_arrays(weights)["backbone.conv.weight"])
    with pytest.raises(WeightsError, match=r"missing\.pdparams"):
        train(config, tmp_path / "fresh", missing)


def test_frozen_layers_keep_their_weights(config, tmp_path):
    train(config, tmp_path / "still", FROZEN_RATE)
    train(config, tmp_path / "frozen", "MODEL.backbone.freeze_stem=true", "OPTIMIZER.weight_decay=0.1")
    still, frozen = last_weights(tmp_path / "still"), last_weights(tmp_path / "frozen")
    assert np.array_equal(still["backbone.stem.weight"], frozen["backbone.stem.weight"])
    assert not np.array_equal(still["backbone.conv.weight"], frozen["backbone.conv.weight"])


def test_multigrid_logs_its_shapes_and_saves_plain_weights(config, tmp_path):
    cfg = train(config, tmp_path, "epochs=6", "DATASET.batch_size=1", "MULTIGRID.bn_base_size=2", multigrid=True)
    shapes = [(row["batch_size"], row["frames"], row["crop"]) for row in read_metrics(tmp_path)]
    assert len(shapes) == 9 and all(type(number) is int for shape in shapes for number in shape)
    assert (shapes[0], shapes[-1]) == ((4, 2, 23), (1, 4, 32))
    assert last_weights(tmp_path).keys() == build_model(cfg.MODEL).state_dict().keys()


def test_multigrid_warns_when_its_batches_outgrow_the_set(config, tmp_path, caplog):
    train(config, tmp_path, "epochs=4", "DATASET.batch_size=4", "MULTIGRID.EVAL_FREQ=1", multigrid=True)
    assert "expect lower accuracy" in caplog.text


def test_multigrid_on_a_small_set_validates_at_the_configs_own_shape(config, tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.solver.growing._SMALLEST_CROP", 16)
    monkeypatch.setattr("toolkit.solver.growing._FEWEST_LAST_UPDATES", 3)
    train(config, tmp_path, "epochs=4", multigrid=True, validate=True)
    rows = read_metrics(tmp_path)
    assert [(row["crop"], "val_top1" in row) for row in rows] == [(16, False)] * 4 + [(32, True)]
    assert {samples_of(row) for row in rows} == {12}


def test_precise_batch_norm_leaves_frozen_statistics_alone(config, tmp_path):
    train(config, tmp_path, "epochs=1", "frozen_statistics=true", "PRECISEBN.num_iters_preciseBN=1")
    means = [array for name, array in last_weights(tmp_path).items() if name.endswith("_mean")]
    assert means and not any(array.any() for array in means)


def test_a_multigrid_run_of_the_first_release_resumes_with_its_cycles(config, tmp_path):
    train(config, tmp_path, "epochs=4", "MULTIGRID.epoch_factor=1.5", multigrid=True)
    whole, state = [row["crop"] for row in read_metrics(tmp_path)], tmp_path / "tiny_epoch_00002.pdstate"
    progress = read_metadata(state)["state"]
    del progress["extra"]["plan"]
    amend_metadata(state, {"state": progress})
    train(config, tmp_path, "epochs=4", "resume_epoch=2", multigrid=True)
    assert [row["crop"] for row in read_metrics(tmp_path)] == whole and len(whole) == 6


def test_a_compiled_model_trains_as_the_eager_one_does(config, tmp_path):
    settings = ["DATASET.batch_size=2", "MULTIGRID.bn_base_size=2"]
    train(config, tmp_path / "eager", *settings, multigrid=True)
    train(config, tmp_path / "compiled", *settings, "to_static=true", multigrid=True)
    assert difference(tmp_path / "eager", tmp_path / "compiled") < 1e-4


def test_training_needs_no_files_with_synthetic_data(config, tmp_path):
    cfg = get_config(config, [f"output_dir={tmp_path}"])
    cfg.DATASET.train = {"format": "SyntheticDataset", "samples": 8, "height": 40, "width": 40}
    train_model(cfg, validate=False)
    assert samples_of(read_metrics(tmp_path)[0]) == 8


def test_unreadable_samples_are_skipped_and_listed_up_to_the_limit(tmp_path, caplog):
    config = write_config(tmp_path)
    broken = tmp_path / "data" / "train" / "blue" / "0.mp4"
    broken.write_bytes(b"not a video")
    train(config, tmp_path / "skips", "DATASET.max_unreadable=0.1", "DATASET.batch_size=1")
    assert [(samples_of(row), row["unreadable"]) for row in read_metrics(tmp_path / "skips")] == [(11, 1)] * 2
    assert caplog.text.count(f"Skipping {broken}") == 1
    with pytest.raises(DataError, match=r"1 of the 12 train samples(.|\n)*0\.mp4"):
        train(config, tmp_path / "stops")
    for path in (tmp_path / "data" / "train").glob("*/*"):
        shutil.copy(config, path)
    with pytest.raises(DataError, match="No sample of epoch 1"):
        train(config, tmp_path / "none", "DATASET.max_unreadable=1")


def test_one_nonfinite_step_is_skipped(config, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "nan_once 0 2")
    train(config, tmp_path, *FAULTY, "max_nonfinite_steps=2")
    assert [row.get("nonfinite_steps") for row in read_metrics(tmp_path)] == [1, None]
    assert all(np.isfinite(array).all() for array in last_weights(tmp_path).values())


@pytest.mark.parametrize(("patience", "symptom"), [(2, "2 steps in a row"), (50, "throughout epoch 2")])
def test_a_loss_that_stays_nonfinite_stops_the_run(config, tmp_path, monkeypatch, patience, symptom):
    monkeypatch.setenv("FAULT", "nan 0 4")
    with pytest.raises(JobError, match=symptom):
        train(config, tmp_path, *FAULTY, "epochs=5", f"max_nonfinite_steps={patience}")
    assert sorted(path.name for path in tmp_path.glob("tiny_*")) == [
        "tiny_epoch_00001.pdparams",
        "tiny_epoch_00001.pdstate",
    ]


def test_nonfinite_weights_are_never_saved(config, tmp_path):
    with pytest.raises(JobError, match="the weights hold NaN"):
        train(config, tmp_path, "OPTIMIZER.learning_rate=3e38", max_iters=1)
    assert not list(tmp_path.glob("tiny_*"))


@pytest.mark.parametrize(("wait", "hints"), [(0.1, 0), (0.6, 1)])
def test_a_slow_loader_gets_one_hint(caplog, wait, hints):
    row = {"epoch": 1, "train_loss": 1, "lr": 0.1, "samples_per_second": 5, "seconds": 60, "data_wait": wait}
    with caplog.at_level(logging.INFO, "toolkit"):
        progress = Progress(epochs=2, total_steps=2, done_steps=0, interval=1)
        progress.epoch_done(row)
        progress.epoch_done(row)
    assert caplog.text.count("DATASET.num_workers") == hints
