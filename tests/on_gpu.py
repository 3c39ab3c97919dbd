"""`make test-gpu`: mixed precision, the exports and two cards, on real hardware.

Its name keeps it out of every other run of pytest, since it fails without a GPU.
"""

import json
import sys

import numpy as np
import paddle
import pytest

from toolkit import Predictor, export
from toolkit.modeling.weights.files import read_arrays

from support.cards import ON_CPU, obstacle
from support.tiny import CLASSES, read_metrics, run_main, write_config
from support.training import as_flags, difference, last_weights, train, train_on_ranks

needs_two = pytest.mark.skipif(not ON_CPU and paddle.device.cuda.device_count() < 2, reason="there is only one card")

SMALL = [
    "MODEL.backbone={name: ResNetTSM, depth: 18, width: 16, blocks: [1, 1], num_seg: 4}",
    "MODEL.head={name: TSNHead, num_classes: 3, in_channels: 32, drop_ratio: 0}",
    "OPTIMIZER.learning_rate={name: PiecewiseDecay, boundaries: [100], values: [0.02, 0.002]}",
    "PRECISEBN.num_iters_preciseBN=3",
    "epochs=6",
]
# The gradients' norm is then far above 256, whose square float16 cannot hold.
STEEP = ["MODEL.head.loss_cfg={name: CrossEntropyLoss, loss_weight: 2000}", "AMP.init_loss_scaling=2"]
CLIPPED = [*SMALL, *STEEP, "OPTIMIZER.grad_clip=1"]
O2 = {"amp": True, "amp_level": "O2", "validate": True}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    if reason := obstacle():
        pytest.exit(reason, returncode=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # For the ranks, whose weights are compared.
        yield write_config(tmp_path_factory.mktemp("gpu"), train=24, resnet=True)


def assert_learnt(folder):
    first, *_, last = read_metrics(folder)
    assert last["train_loss"] < first["train_loss"] / 2
    assert last["val_top1"] == 1
    # BatchNorm's statistics move without any update, and nothing decays here.
    before, after = read_arrays(min(folder.glob("*_epoch_*.pdparams"))), last_weights(folder)
    assert [key for key in after if key.endswith("weight") and np.array_equal(before[key], after[key])] == []


@pytest.mark.parametrize(
    ("level", "settings"),
    [("O1", [*SMALL, "AMP.init_loss_scaling=1024"]), ("O2", CLIPPED)],
    ids=["O1", "O2 with clipping"],
)
def test_mixed_precision_updates_and_learns(config, tmp_path, level, settings):
    flags = as_flags([*settings, f"output_dir={tmp_path}"])
    done = run_main("-c", config, "--validate", "--amp", "--amp_level", level, *flags)
    assert ON_CPU or f"in float16 {level} on 1 GPU rank(s)" in done.stderr
    assert_learnt(tmp_path)


@pytest.fixture(scope="module")
def weights(config):
    train(config, config.parent / "plain", *SMALL, "epochs=2")
    return config.parent / "plain" / "tiny_best.pdparams"


@pytest.mark.parametrize("format", ["paddle", "onnx"])
def test_an_export_gives_the_scores_of_its_weights_here_and_without_a_card(config, weights, format):
    if format == "onnx" and sys.version_info >= (3, 13):
        pytest.skip("converting to ONNX needs Python 3.12 or older")
    clip = next((config.parent / "data" / "val").rglob("*.mp4"))
    expected, folder = Predictor(weights).probabilities(clip), export(weights, format)
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(Predictor(folder).probabilities(clip), expected, atol=5e-3)
    line = json.loads(run_main("--predict", clip, "-w", folder, "--json", env={"CUDA_VISIBLE_DEVICES": ""}).stdout)
    scores = {entry["name"]: entry["score"] for entry in line["top"]}
    np.testing.assert_allclose([scores[name] for name in CLASSES], expected, atol=5e-3)


@needs_two
def test_the_launcher_trains_on_two_cards(config, tmp_path):
    flags = as_flags([*SMALL, "AMP.init_loss_scaling=1024", "DATASET.batch_size=2", f"output_dir={tmp_path}"])
    done = run_main("-c", config, "--validate", "--amp", "--nproc", 2, *flags)
    assert f"on 2 {'CPU' if ON_CPU else 'GPU'} rank(s)" in done.stderr
    assert_learnt(tmp_path)


def on_two_cards(config, folder, runs):
    jobs = [
        (folder / name, [*settings, "DATASET.batch_size=2"], flags, None) for name, (settings, flags) in runs.items()
    ]
    assert train_on_ranks(2, config, jobs)[0] == [[None] * len(runs)] * 2


@needs_two
@pytest.mark.parametrize("strategy", ["sharded", "pipeline"])
def test_splitting_equals_data_parallelism_and_learns_at_o2(config, tmp_path, strategy):
    short, chosen = [*SMALL, "epochs=1"], f"PARALLEL.strategy={strategy}"
    runs = {"whole": (short, {}), "split": ([*short, chosen], {}), "o2": ([*CLIPPED, chosen], O2)}
    on_two_cards(config, tmp_path, runs)
    assert difference(tmp_path / "whole", tmp_path / "split") < 1e-3
    assert_learnt(tmp_path / "o2")


@needs_two
def test_semi_automatic_parallelism_equals_one_card(config, tmp_path):
    short = [*SMALL, "epochs=1", "PRECISEBN=null", "PARALLEL.strategy=auto"]
    run_main("-c", config, *as_flags([*short, f"output_dir={tmp_path / 'one'}"]))
    on_two_cards(config, tmp_path, {"eager": (short, {}), "compiled": ([*short, "to_static=true"], {})})
    assert difference(tmp_path / "one", tmp_path / "eager") < 1e-3
    assert difference(tmp_path / "one", tmp_path / "compiled") < 1e-3
