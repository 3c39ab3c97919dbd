import logging

import numpy as np
import pytest

from toolkit import ConfigError, DataError, get_config, train_model
from toolkit.fitting.start import start_fit
from toolkit.loader.given_data import with_data
from toolkit.modeling.weights.files import read_arrays

from support.fitted import last_row, write_colours


@pytest.fixture
def colours(tmp_path):
    return write_colours(tmp_path / "colours")


def probe(folder, output, *overrides):
    tiny = ["MODEL.backbone={name: ResNet, depth: 18, width: 8, blocks: [1]}", "MODEL.head.in_channels=8"]
    cfg = get_config("auto/image_scratch", [*tiny, "LINEAR_FIT={}", f"output_dir={output}", *overrides])
    return with_data(cfg, folder)


def test_the_validation_set_chooses_nothing(tmp_path, colours):
    train_model(probe(colours, tmp_path / "first"))
    (colours / "val/red").rename(colours / "val/swapped")
    (colours / "val/blue").rename(colours / "val/red")
    (colours / "val/swapped").rename(colours / "val/blue")
    train_model(probe(colours, tmp_path / "second"))
    assert (last_row(tmp_path / "first")["val_top1"], last_row(tmp_path / "second")["val_top1"]) == (1, 0)
    np.testing.assert_equal(
        *(read_arrays(tmp_path / run / "small_resnet_best.pdparams") for run in ("first", "second"))
    )


def test_out_of_time_it_fits_on_fewer_samples_and_its_config_repeats_that(tmp_path, colours):
    start_fit(probe(colours, tmp_path / "first", "DATASET.batch_size=2"), budget=0)
    saved = get_config(tmp_path / "first/config.yaml", [f"output_dir={tmp_path / 'second'}"])
    assert saved.LINEAR_FIT == {"mirror": False, "samples": 4}
    train_model(saved)
    np.testing.assert_equal(
        *(read_arrays(tmp_path / run / "small_resnet_best.pdparams") for run in ("first", "second"))
    )


def test_a_linear_fit_skips_a_few_unreadable_samples_and_stops_at_many(tmp_path, colours):
    (colours / "train/red/0.png").write_bytes(b"")
    train_model(probe(colours, tmp_path / "run"))
    assert last_row(tmp_path / "run")["val_top1"] == 1
    (colours / "train/red/1.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"2 of the 24 train samples(?s:.*)1\.png"):
        train_model(probe(colours, tmp_path / "run"))


def test_a_linear_fit_refuses_the_flags_of_gradient_descent(tmp_path, colours):
    with pytest.raises(ConfigError, match="LINEAR_FIT=null"):
        train_model(probe(colours, tmp_path / "run"), multigrid=True)


def test_what_a_linear_fit_does_not_use_is_named(tmp_path, colours, caplog):
    same = probe(colours, tmp_path / "first")
    same.PIPELINE.train = same.PIPELINE.valid
    first = train_model(same)
    assert "PIPELINE.train" not in caplog.text and "-w" not in caplog.text
    with caplog.at_level(logging.WARNING, "toolkit"):
        train_model(probe(colours, tmp_path / "second"), first.weights)
    assert "no op of PIPELINE.train is used" in caplog.text and "-w give only the frozen networks" in caplog.text
