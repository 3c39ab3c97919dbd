"""The loop's options on each kind of model, shrunk."""

import pytest

from support.shrink import shrink, use_generated_data
from support.tiny import read_metrics
from support.training import difference, train, train_on_ranks

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        "recipe", ["tsm_r18", "pptsm_v2_distill", "slowfast_r50", "timesformer", "videoswin_small"]
    ),
]
# A small step of plain gradient descent shows a wrong gradient, where AdamW would also magnify rounding.
SETTINGS = ["MIX=null", "GRADIENT_ACCUMULATION=null", "OPTIMIZER=null", "DATASET.batch_size=2"]
DESCENT = "OPTIMIZER={name: Momentum, learning_rate: 0.001}"
NO_DROPOUT = {"videoswin_small": ["MODEL.head.drop_ratio=0"], "slowfast_r50": ["MODEL.head.dropout_rate=0"]}


def shrunk(recipe, folder):
    config = f"video/{recipe}"
    for split in ("train", "valid", "test"):
        (folder / split).mkdir()
    settings = [*shrink(config), *use_generated_data(config, folder), *SETTINGS, DESCENT]
    return config, [*settings, *NO_DROPOUT.get(recipe, [])]


def test_compiling_and_sharding_do_not_change_the_weights(recipe, tmp_path, monkeypatch):
    if recipe == "slowfast_r50":
        # Its BatchNorm over a handful of values magnifies the rounding by which oneDNN differs from Paddle's kernels.
        monkeypatch.setenv("REELKIT_ONEDNN", "0")
        monkeypatch.setattr("toolkit.modeling.cpu.onednn.library", lambda: None)
    config, settings = shrunk(recipe, tmp_path)
    settings.append("PRECISEBN=null")  # It runs each rank's own batch, so its statistics follow the batch size.
    train(config, tmp_path / "eager", *settings)
    train(config, tmp_path / "compiled", *settings, "to_static=true")
    runs = [
        (tmp_path / strategy, [*settings, "DATASET.batch_size=1", f"PARALLEL.strategy={strategy}"], {}, None)
        for strategy in ("auto", "data_parallel")
    ]
    assert train_on_ranks(2, config, runs)[0] == [[None, None]] * 2
    assert difference(tmp_path / "eager", tmp_path / "compiled") < 1e-4
    assert difference(tmp_path / "eager", tmp_path / "auto") < 1e-4


def test_multigrid_trains_on_several_shapes(recipe, tmp_path):
    config, settings = shrunk(recipe, tmp_path)
    train(config, tmp_path / "run", *settings, "epochs=3", "MULTIGRID.bn_base_size=2", multigrid=True, validate=True)
    assert len({(row["frames"], row["crop"]) for row in read_metrics(tmp_path / "run")}) > 1
