import re

import paddle
import pytest

from toolkit import ConfigError, get_config, train_model
from toolkit import test_model as run_test

from support.tiny import read_metrics, run_main, write_config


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
    assert done.stdout == f"Best weights: {out / 'tiny_best.pdparams'} (validation top-1 100.0%)\n"
    assert len(re.findall(r"epoch \d/3: .* \d+% waiting for data, .* left", done.stderr)) == 3
    assert done.stderr.count("fp32.") == 1
    assert run_test(get_config(config), out / "tiny_best.pdparams")["top1"] == 1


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
        (["to_static=true", "PARALLEL.strategy=auto"], {}, "cannot compile"),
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
