"""Real processes over gloo. One job does all the runs, because starting it costs more than they do."""

import sys

import pytest

from toolkit import get_config
from toolkit.inference.engine import open_engine

from support.evaluated import evaluation_of
from support.saved_runs import checkpoints_of
from support.tiny import read_metrics, write_config
from support.training import FAULTY, SMOOTH, bare_ranks, difference, train, train_on_ranks

STRATEGIES = ("data_parallel", "fleet", "auto")
HALVES = [*SMOOTH, "DATASET.batch_size=2"]
QUARTERS = [*SMOOTH, "DATASET.batch_size=1", "GRADIENT_ACCUMULATION.global_batch_size=4"]
NOISY = [*FAULTY, "DATASET.batch_size=2", "EMA.decay=0.9", "MODEL.backbone.freeze_stem=true"]


def with_list(folder, name, lines):
    (folder / name).write_text("".join(lines))
    return [f"DATASET.train.file_path={folder / name}", "DATASET.max_unreadable=0.5"]


@pytest.fixture(scope="module")
def job(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    lines = (config.parent / "data" / "train.list").read_text().splitlines(keepends=True)
    (folder / "bad.mp4").write_bytes(b"not a video")
    lists = {
        "bad": with_list(folder, "bad.list", [*lines[:5], *[f"{folder / 'bad.mp4'} 0\n"] * 3]),
        "single": with_list(folder, "single.list", lines[:1]),
    }
    runs = {
        "single": (lists["single"], {}, None),
        "single_auto": ([*lists["single"], *SMOOTH, "PARALLEL.strategy=auto"], {}, None),
        "bad": ([*lists["bad"], *SMOOTH, "DATASET.batch_size=1"], {}, None),
        "too_bad": ([*lists["bad"], "DATASET.max_unreadable=0.05"], {}, None),
        "compiled": ([*HALVES, "to_static=true"], {}, None),
        "sync": (["PARALLEL.sync_batch_norm=true"], {}, None),
        "private_{rank}": ([], {}, None),
    }
    for strategy in ("data_parallel", "sharded", "pipeline"):
        runs[f"{strategy}_noisy"] = ([*NOISY, "epochs=1", f"PARALLEL.strategy={strategy}"], {}, None)
    for strategy in STRATEGIES:
        chosen = f"PARALLEL.strategy={strategy}"
        runs[f"{strategy}_halves"] = ([*HALVES, chosen], {}, None)
        runs[f"{strategy}_quarters"] = ([*QUARTERS, chosen], {}, None)
        runs[f"{strategy}_whole"] = ([*NOISY, chosen], {"validate": True}, None)
        runs[f"{strategy}_broken"] = ([*NOISY, chosen], {"validate": True}, "SIGTERM 1 5")
        runs[f"{strategy}_broken/."] = ([*NOISY, chosen], {"validate": True, "resume": True}, None)
    errors, log = train_on_ranks(2, config, [(f"{folder}/{name}", *run) for name, run in runs.items()])
    assert errors[0] == errors[1]
    return folder, dict(zip(runs, errors[0], strict=True)), log, lists


@pytest.mark.parametrize("name", ["compiled", *(f"{s}_{size}" for s in STRATEGIES for size in ("halves", "quarters"))])
def test_two_ranks_give_the_weights_of_one(config, job, tmp_path, name):
    train(config, tmp_path, *SMOOTH)
    assert difference(tmp_path, job[0] / name) < 1e-5
    for key in ("train_loss", "train_top1"):
        assert read_metrics(job[0] / name)[-1][key] == pytest.approx(read_metrics(tmp_path)[-1][key], abs=1e-5)


@pytest.mark.parametrize("strategy", ["sharded", "pipeline"])
def test_splitting_gives_the_weights_of_data_parallelism(job, strategy):
    assert difference(job[0] / "data_parallel_noisy", job[0] / f"{strategy}_noisy") < 1e-5


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_signal_to_one_rank_stops_both_and_the_run_resumes_exactly(job, strategy):
    folder, errors, *_ = job
    assert errors[f"{strategy}_broken"].startswith("Stopped: Stopped by SIGTERM at epoch 2, step 2")
    assert difference(folder / f"{strategy}_whole", folder / f"{strategy}_broken") == 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_validation_on_two_ranks_is_the_test_of_the_saved_weights(config, job, strategy):
    cfg = get_config(config, [f"output_dir={job[0] / f'{strategy}_whole'}"])
    tested = evaluation_of(open_engine(checkpoints_of(cfg).epoch_path(2), cfg), cfg)
    row = read_metrics(cfg.output_dir)[-1]
    assert (row["val_top1"], row["val_loss"]) == (tested.top1, pytest.approx(tested.loss, abs=1e-6))


def test_a_rank_without_samples_changes_nothing(config, job, tmp_path):
    folder, _, _, lists = job
    train(config, tmp_path / "plain", *lists["single"])
    train(config, tmp_path / "smooth", *lists["single"], *SMOOTH)
    assert difference(tmp_path / "plain", folder / "single") < 1e-5
    assert difference(tmp_path / "smooth", folder / "single_auto") < 1e-5


def test_unreadable_samples_are_handled_alike_on_any_number_of_ranks(config, job, tmp_path):
    folder, errors, log, lists = job
    train(config, tmp_path, *lists["bad"], *SMOOTH, "DATASET.batch_size=2")
    assert difference(tmp_path, folder / "bad") < 1e-5
    assert [row["unreadable"] for row in read_metrics(folder / "bad")] == [3, 3]
    assert f"Skipping {folder / 'bad.mp4'}" in log
    assert errors["too_bad"].startswith("DataError")


def test_only_rank_0_writes(job):
    assert (job[0] / "private_0" / "tiny_best.pdparams").exists()
    assert not (job[0] / "private_1").exists()


def test_sync_batch_norm_is_refused_on_cpus(job):
    assert "needs GPUs" in job[1]["sync"]


@pytest.mark.slow
def test_three_ranks_with_an_uneven_share(tmp_path):
    config = write_config(tmp_path, train=7, valid=2)
    train_on_ranks(3, config, [(tmp_path / "three", [*SMOOTH, "DATASET.batch_size=3"], {"validate": True}, None)])
    train(config, tmp_path / "one", *SMOOTH, "DATASET.batch_size=9", validate=True)
    assert difference(tmp_path / "one", tmp_path / "three") < 1e-5
    assert [row["val_samples"] for row in read_metrics(tmp_path / "three")] == [2, 2]


@pytest.mark.slow
def test_ranks_wait_for_longer_than_gloo_would():
    script = "import time; from toolkit.runtime.ranks import *; join(); time.sleep(65 * rank()); print(gather(rank()))"
    with bare_ranks(2, [sys.executable, "-c", script]) as processes:
        assert [process.communicate(timeout=300)[0] for process in processes] == ["[0, 1]\n"] * 2


def test_a_wish_reaches_every_rank_at_its_own_meeting_and_no_other():
    script = """
from toolkit.runtime import ranks
ranks.join()
print([turn for turn in range(200) if ranks.meet(turn % (7 + ranks.rank()) == 0)])
ranks.barrier()
"""
    wanted = [turn for turn in range(200) if turn % 7 == 0 or turn % 8 == 0]
    with bare_ranks(2, [sys.executable, "-c", script]) as processes:
        assert [process.communicate(timeout=120)[0] for process in processes] == [f"{wanted}\n"] * 2
