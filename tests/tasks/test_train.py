import json
import os
import re
import subprocess
from pathlib import Path

import paddle
import pytest

from toolkit import ConfigError, build_dataset, get_config, train_model
from toolkit import test_model as run_test
from toolkit.config.node import plain
from toolkit.modeling.cpu.onednn import has_bfloat16
from toolkit.training.records import Records

from support.tiny import main_command, read_metrics, run_main, write_config


def test_the_command_trains_and_fills_the_output_folder(tmp_path):
    config = write_config(tmp_path)
    done = run_main("-c", config, "--validate", "--amp", "-o", "epochs=3", "-o", "save_interval=2", cwd=tmp_path)
    out = tmp_path / "out"
    rows = read_metrics(out)
    assert [row["epoch"] for row in rows] == [1, 2, 3]
    assert {"lr", "train_loss", "seconds", "samples_per_second", "val_top1"} <= rows[0].keys()
    assert rows[-1]["train_loss"] < rows[0]["train_loss"] / 2
    assert sorted(path.name for path in out.glob("*.pdparams")) == [
        "tiny_best.pdparams",
        "tiny_epoch_00002.pdparams",
        "tiny_epoch_00003.pdparams",
    ]
    assert (out / "config.yaml").is_file() and (out / "report.html").is_file()
    assert "head.fc.weight" in paddle.load(str(out / "tiny_best.pdparams"))
    assert done.stdout.splitlines() == [
        f"Best weights: {out / 'tiny_best.pdparams'} (validation top-1 100.0%)",
        "Validation: 6 of 6; 95% interval 61.0% to 100.0%",
        f"Report: {out / 'report.html'}",
    ]
    assert len(re.findall(r"epoch \d/3: .* \d+% waiting for data, .* left", done.stderr)) == 3
    assert done.stderr.count(" in bfloat16 on " if has_bfloat16() else "fp32.") == 1
    assert run_test(get_config(config), out / "tiny_best.pdparams")["top1"] == 1


def test_a_closed_pipe_costs_nothing(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = main_command("-c", write_config(tmp_path), "-p", "batch_range=[1,2]")
    subprocess.run(command, stdout=writer, stderr=writer, timeout=600)
    os.close(writer)
    assert len(read_metrics(tmp_path / "out")) == 2 and (tmp_path / "out/summary.json").exists()


def test_the_result_and_the_summary_say_what_was_used_and_the_config_is_left_alone(tmp_path, monkeypatch, caplog):
    overrides = ["DATASET.max_unreadable=0.5", "OPTIMIZER.learning_rate.values=[1e-9,1e-9]", "DATASET.class_names=null"]
    (labels := tmp_path / "labels.txt").write_text("blue\ngreen\nred\n")
    cfg = get_config(write_config(tmp_path), [*overrides, f"DATASET.label_list={labels}"])
    (damaged := tmp_path / "data/train/red/2.mp4").write_bytes(b"not a video")
    deleted, before, reports = tmp_path / "data/val/green/1.mp4", plain(cfg), []
    monkeypatch.setattr(Records, "log_epoch", lambda *_: deleted.unlink(missing_ok=True))
    monkeypatch.setattr(Records, "write_report", lambda _, *arguments: reports.append(arguments))

    result = train_model(cfg)
    assert f"{deleted} counts as wrong" in caplog.text
    ((_, best, _, skipped, *_),) = reports
    assert [Path(failure.path) for failure in skipped] == [damaged]
    assert result.samples == {"found": 18, "used": 17 - len(best.failures)}
    assert (result.weights, result.config) == (tmp_path / "out/tiny_best.pdparams", tmp_path / "out/config.yaml")
    assert result.validation["low"] < result.validation["top1"] == best.top1 < result.validation["high"]
    assert "guessing the largest class" in result.cautions[0]
    assert json.loads((tmp_path / "out/summary.json").read_text()) == {
        "version": 1,
        "weights": str(result.weights),
        "recipe": "Recognizer2D · TinyBackbone · TSMHead",
        "samples": result.samples,
        "validation": result.validation,
        "cautions": result.cautions,
    }
    run_test(cfg, result.weights)
    assert plain(cfg) == before

    assert train_model(cfg, validate=False, max_iters=1).validation is None
    earlier = json.loads((tmp_path / "out/previous/001/summary.json").read_text())
    assert earlier["weights"] == str(tmp_path / "out/previous/001/tiny_best.pdparams")


@pytest.fixture(scope="module")
def without_data(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("tiny"), train=1, valid=1)
    for path in config.parent.glob("data/*.list"):
        path.unlink()
    return config


@pytest.mark.parametrize(
    ("overrides", "flags", "message"),
    [
        (["OPTIMIZER=null"], {}, "needs an OPTIMIZER"),
        (["OPTIMIZER.momentum=7"], {}, "momentum"),
        (["OPTIMIZER.lr_factors={haed: 2}"], {}, "Did you mean 'head'"),
        (["DATASET.valid=null"], {}, "--validate needs DATASET.valid"),
        (["PIPELINE.train=null"], {}, "no PIPELINE.train"),
        (["MIX={name: RandomFlip}"], {}, "does not mix batches"),
        (["GRADIENT_ACCUMULATION.global_batch_size=6"], {}, "not a multiple of the 4 .* Use 8"),
        (["DEBUG.outputs=[backbone.stme]"], {}, "Did you mean 'backbone.stem'"),
        (["to_static=true", "PARALLEL.strategy=auto"], {"amp": True}, "fp32 only"),
        (["to_static=true", "PARALLEL.strategy=pipeline"], {}, "to_static needs the whole model"),
        (["DEBUG.check_nan=true", "PARALLEL.strategy=pipeline"], {}, "DEBUG needs the whole model"),
        (["PARALLEL={strategy: pipeline, sync_batch_norm: true}"], {}, "sync_batch_norm needs the whole model"),
        (["to_static=true", "DEBUG.check_nan=true"], {}, "compiled model"),
        (["PARALLEL.strategy=auto"], {"fleet": True}, "Drop one"),
        (["PARALLEL.sync_batch_norm=true"], {"multigrid": True}, "Drop one"),
        ([], {"amp_level": "O2"}, "without --amp"),
        ([], {"amp": True, "amp_level": "O3"}, "O1 or O2"),
        (["LINEAR_FIT={}"], {"multigrid": True}, "--multigrid does not apply"),
        ([], {"max_iters": 0}, "1 or more"),
        ([], {"profiler_options": "batchrange=[1,2]"}, "Did you mean 'batch_range'"),
        ([], {"profiler_options": "batch_range=[2,1]"}, "first below end"),
        ([], {"profiler_options": "batch_range=[2"}, "cannot be"),
        ([], {"profiler_options": "fast"}, "not KEY=VALUE"),
    ],
)
def test_a_mistake_is_found_before_data_is_read_or_a_file_written(without_data, overrides, flags, message):
    with pytest.raises(ConfigError, match=message):
        train_model(get_config(without_data, overrides), **flags)
    assert not (without_data.parent / "out").exists()


def test_resuming_a_finished_run_still_counts_the_files_that_it_could_not_read(tmp_path):
    cfg = get_config(write_config(tmp_path), ["DATASET.max_unreadable=0.5", "epochs=1"])
    broken = Path(build_dataset((cfg.DATASET.train, cfg.PIPELINE.train)).path(0))
    broken.write_bytes(b"")
    first, again = train_model(cfg, validate=False), train_model(cfg, validate=False, resume=True)
    assert first.samples == again.samples == {"found": 12, "used": 11}
    assert str(broken) in again.report.read_text(encoding="utf-8").partition("Unreadable training samples")[2]
