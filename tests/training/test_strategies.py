"""`sharded`, `pipeline` and `auto` under `to_static`, against plain data parallelism. One job for each rank count."""

import numpy as np
import pytest

from toolkit import get_config

from support.labels import write_patches
from support.saved_runs import checkpoints_of
from support.tiny import read_metrics
from support.training import FAULTY, difference, last_weights, train, train_on_ranks

pytestmark = pytest.mark.slow

CHOSEN = {name: [f"PARALLEL.strategy={name}"] for name in ("data_parallel", "fleet", "auto", "sharded", "pipeline")}
CHOSEN["compiled"] = [*CHOSEN["auto"], "to_static=true"]
SPLITTING = ("sharded", "pipeline")

TSM = [
    "MODEL.backbone={name: ResNetTSM, depth: 18, width: 8, blocks: [2, 1, 1], num_seg: 4}",
    "MODEL.head.in_channels=32",
    "DATASET.batch_size=2",
    "OPTIMIZER.learning_rate.values=[0.01, 0.001]",
    "OPTIMIZER.weight_decay=0.01",
    "OPTIMIZER.grad_clip=0.5",
]
# Nothing in this model depends on how samples are grouped. The epsilon keeps AdamW from magnifying rounding.
VIT = [
    "MODEL.backbone={name: ViT, img_size: 32, patch_size: 16, embed_dim: 8, depth: 3, num_heads: 2}",
    "MODEL.head.drop_ratio=0",
    "MODEL.head.std=0.5",
    "DATASET.batch_size=2",
    "OPTIMIZER=null",
    "OPTIMIZER={name: AdamW, learning_rate: 0.003, epsilon: 1.0e-4, grad_clip: 1.0, no_weight_decay_name: norm}",
]
# Each leg trains one more epoch, at 6 samples a step.
RELAY = {3: ["pipeline", "sharded", "compiled", "fleet"], 2: ["sharded", "pipeline", "data_parallel", "pipeline"]}
AVERAGED = [*VIT, "EMA.decay=0.9"]


def cases(config, folder, count):
    """By name: overrides, flags, and the strategies to run. The first is the reference."""
    lines = (config.parent / "data" / "train.list").read_text().splitlines(keepends=True)
    (folder / "bad.mp4").write_bytes(b"not a video")
    (folder / "bad.list").write_text("".join([*lines, *lines[:2], *[f"{folder / 'bad.mp4'} 0\n"] * 4]))
    (folder / "single.list").write_text(lines[0])
    patches = write_patches(folder / "patches", train=12, valid=4)
    quickstart = [
        *(f"DATASET.{split}.root={folder.parent / 'discs'}" for split in ("train", "valid", "test")),
        *("DATASET.train.samples=48", "DATASET.batch_size=4", "epochs=1"),
        *("OPTIMIZER.no_weight_decay_name=bias", "OPTIMIZER.lr_factors={head: 2, backbone.conv: 0.5}"),
    ]
    crowded = [
        *(f"DATASET.train.file_path={folder / 'bad.list'}", "DATASET.max_unreadable=0.5", "MIX={name: VideoMix}"),
        *(f"GRADIENT_ACCUMULATION.global_batch_size={4 * count}", "EMA.decay=0.9", "MODEL.backbone.frozen_stages=1"),
    ]
    several = [f"DATASET.train={{format: VideoDataset, file_path: {patches / 'train.csv'}}}", "DATASET.valid=null"]
    several += ["DATASET.multi_label=true", "DATASET.test=null"]
    spare = [FAULTY[0], "MODEL.head.name=HeadWithASpare", "PARALLEL.find_unused_parameters=true"]
    eager = ("data_parallel", *SPLITTING)
    table = {
        "quickstart": (quickstart, {"config": "quickstart"}, eager),
        "momentum": (TSM, {}, eager),
        "vit": ([*VIT, "MODEL.backbone.drop_path_rate=0.3", "MODEL.backbone.drop_rate=0.1"], {}, eager),
        "crowded": ([*TSM, *crowded], {"validate": True}, eager),
    }
    if count == 3:
        return table | {
            "idle": ([*TSM, f"DATASET.train.file_path={folder / 'single.list'}"], {}, eager),
            "crowded_graph": ([*TSM, *crowded], {"validate": True}, ("auto", "compiled")),
        }
    return table | {
        "several": ([*VIT, *several], {}, (*eager, "compiled")),
        "amp": (TSM, {"amp": True}, eager),
        "multigrid": ([*TSM, "MULTIGRID.bn_base_size=2"], {"multigrid": True}, eager),
        "multigrid_graph": (
            ["DATASET.batch_size=2", "MULTIGRID.bn_base_size=2"],
            {"multigrid": True},
            ("auto", "compiled"),
        ),
        "spare": ([*TSM, *spare], {}, eager),
        "quickstart_graph": (quickstart, {"config": "quickstart"}, ("auto", "compiled")),
    }


def run_job(config, folder, count):
    runs, pairs = {}, []
    for case, (overrides, flags, strategies) in cases(config, folder, count).items():
        runs |= {f"{case}_{name}": ([*overrides, *CHOSEN[name]], flags, None) for name in strategies}
        pairs += [(f"{case}_{strategies[0]}", f"{case}_{name}") for name in strategies[1:]]
    # The head of a pipeline is on the last rank, which calls it once for each rank's batch.
    for name, calls in {"sharded": 1, "pipeline": count}.items():
        noisy = [*TSM, *FAULTY, "EMA.decay=0.9", *CHOSEN[name]]
        runs[f"whole_{name}"] = (noisy, {}, f"nan_once {count - 1} {calls}")
        runs[f"broken_{name}"] = ([*noisy, "epochs=1"], {}, f"nan_once {count - 1} {calls}")
        runs[f"broken_{name}/."] = (noisy, {"resume": True}, f"SIGTERM {count - 1} 1")
        runs[f"broken_{name}/./."] = (noisy, {"resume": True}, None)
    done = len(RELAY[3]) if count == 2 else 0
    for epoch, name in enumerate(RELAY[count], done + 1):
        leg = [*AVERAGED, *CHOSEN[name], f"epochs={epoch}", f"DATASET.batch_size={6 // count}"]
        runs[f"../relay{'/.' * epoch}"] = (leg, {"resume": True}, None)
    runs["uncut"] = (CHOSEN["pipeline"], {}, None)
    runs["unused"] = ([FAULTY[0], "MODEL.head.name=HeadWithASpare", *CHOSEN["sharded"]], {}, None)
    errors, _ = train_on_ranks(count, config, [(f"{folder}/{name}", *run) for name, run in runs.items()])
    assert all(own == errors[0] for own in errors)
    return folder, pairs, {name: error for name, error in zip(runs, errors[0], strict=True) if error}


@pytest.fixture(scope="module")
def jobs(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("strategies")
    for count in RELAY:
        (folder / str(count)).mkdir()
    return {count: run_job(config, folder / str(count), count) for count in RELAY}


@pytest.mark.parametrize("count", RELAY)
def test_each_strategy_gives_the_weights_and_figures_of_its_reference(jobs, count):
    folder, pairs, errors = jobs[count]
    assert {name: errors[name] for pair in pairs for name in pair if name in errors} == {}
    gaps = {name: difference(folder / reference, folder / name) for reference, name in pairs}
    assert {name: gap for name, gap in gaps.items() if not gap < 1e-4} == {}
    for reference, name in pairs:
        assert list(last_weights(folder / name)) == list(last_weights(folder / reference))
        expected, row = read_metrics(folder / reference)[-1], read_metrics(folder / name)[-1]
        for key in ("train_loss", "train_top1", "val_loss", "unreadable"):
            assert row.get(key) == pytest.approx(expected.get(key), abs=1e-4), (name, key)


@pytest.mark.parametrize("count", RELAY)
@pytest.mark.parametrize("name", SPLITTING)
def test_all_ranks_skip_a_nan_and_a_stopped_run_resumes_exactly(jobs, count, name):
    folder, _, errors = jobs[count]
    assert read_metrics(folder / f"whole_{name}")[0]["nonfinite_steps"] == 1
    assert errors[f"broken_{name}/."].startswith("Stopped: Stopped by SIGTERM at epoch 2, step 1")
    assert difference(folder / f"whole_{name}", folder / f"broken_{name}") == 0


def test_a_run_that_changes_strategy_and_ranks_at_every_epoch_is_one_run(config, jobs, tmp_path):
    assert not [error for *_, errors in jobs.values() for name, error in errors.items() if "relay" in name]
    relay, settings = jobs[2][0].parent / "relay", [*AVERAGED, "DATASET.batch_size=6", "epochs=9"]
    train(config, relay, *settings, *CHOSEN["pipeline"], resume=True)
    train(config, tmp_path, *settings)
    assert difference(tmp_path, relay) < 1e-5
    expected, state = (
        checkpoints_of(get_config(config, [*settings, f"output_dir={x}"])).newest() for x in (tmp_path, relay)
    )
    assert state.optimizer.keys() == expected.optimizer.keys()
    for key, array in expected.optimizer.items():
        np.testing.assert_allclose(state.optimizer[key], array, atol=1e-5)


def test_what_cannot_work_is_refused(jobs):
    folder, _, errors = jobs[3]
    assert "there are 3 ranks, but TinyBackbone and its head can be cut into only 2 stage(s)" in errors["uncut"]
    assert not (folder / "uncut").exists()
    assert "head.spare got no gradient" in errors["unused"]
