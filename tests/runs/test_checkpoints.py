import resource
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from toolkit.errors import ConfigError, JobError, WeightsError
from toolkit.modeling.weights import files
from toolkit.runs import checkpoints as module

from support.saved_runs import checkpoints_of, run_config, save_epochs, state_at

TESTS = Path(__file__).parents[1]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_there_is_nothing_to_resume_in_a_new_folder(tmp_path):
    assert checkpoints_of(run_config(tmp_path / "new")).newest() is None


def test_the_newest_state_comes_back_whole(tmp_path):
    checkpoints = checkpoints_of(run_config(tmp_path))
    for state in (state_at(1), state_at(2), state_at(2, step=7, best=0.5)):
        checkpoints.save_state(state)
    np.testing.assert_equal(asdict(checkpoints.newest()), asdict(state_at(2, step=7, best=0.5)))


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:]],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_state_gives_way_to_the_one_before(tmp_path, caplog, damage):
    save_epochs(run_config(tmp_path, keep_checkpoints=1), [1, 2], size=50)
    path = tmp_path / "net_epoch_00002.pdstate"
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoints_of(run_config(tmp_path)).newest().epoch == 1
    assert path.name in caplog.text


def test_resume_epoch_takes_that_epoch_and_the_best_score_on_disk(tmp_path):
    save_epochs(run_config(tmp_path), [1, 2, 3, 4])
    state = checkpoints_of(run_config(tmp_path, resume_epoch=1)).newest()
    assert (state.epoch, state.best) == (1, 0.4)
    with pytest.raises(ConfigError, match="resumed there: 1, 2, 3, 4"):
        checkpoints_of(run_config(tmp_path, resume_epoch=9)).newest()


def test_keep_checkpoints_spares_the_best_and_other_peoples_files(tmp_path):
    (tmp_path / "other_epoch_00001.pdparams").touch()
    save_epochs(run_config(tmp_path, keep_checkpoints=2), range(1, 6))
    kept = [f"net_epoch_0000{epoch}.{suffix}" for epoch in (4, 5) for suffix in ("pdparams", "pdstate")]
    assert names(tmp_path) == ["net_best.pdparams", *kept, "other_epoch_00001.pdparams"]


def test_a_changed_model_or_class_list_is_refused_but_a_moved_pretrained_file_is_not(tmp_path):
    save_epochs(run_config(tmp_path), [1])
    cfg = run_config(tmp_path, epochs=99)
    cfg.MODEL.backbone.pretrained = "elsewhere.pdparams"
    assert checkpoints_of(cfg).newest().epoch == 1
    cfg.MODEL.backbone.depth = 50
    with pytest.raises(ConfigError, match=r"MODEL\.backbone\.depth was 18 and is now 50"):
        checkpoints_of(cfg).newest()
    with pytest.raises(ConfigError, match=r"class list\[0\] was 'a' and is now 'b'"):
        checkpoints_of(run_config(tmp_path, DATASET={"class_names": ["b", "a"]})).newest()
    with pytest.raises(ConfigError, match=r"OPTIMIZER\.name was None and is now 'AdamW'"):
        checkpoints_of(run_config(tmp_path, OPTIMIZER={"name": "AdamW"})).newest()


@pytest.mark.parametrize("metadata", [None, {"state": {}}, {"state": {"version": "1"}}, {"state": {"version": 1}}])
def test_another_kind_of_file_under_a_states_name_is_refused(tmp_path, metadata):
    files.write_weights(tmp_path / "net_epoch_00001.pdstate", state_at(1).weights, metadata)
    with pytest.raises(WeightsError, match="training state"):
        checkpoints_of(run_config(tmp_path, resume_epoch=1)).newest()


@pytest.mark.parametrize(("owner", "constant"), [(module, "STATE_VERSION"), (files, "FORMAT_VERSION")])
def test_a_newer_format_is_an_error_rather_than_a_silent_step_back(tmp_path, monkeypatch, owner, constant):
    save_epochs(run_config(tmp_path), [1])
    with monkeypatch.context() as patch:
        patch.setattr(owner, constant, 99)
        save_epochs(run_config(tmp_path), [2])
    with pytest.raises(WeightsError, match=r"version 99.*Upgrade"):
        checkpoints_of(run_config(tmp_path)).newest()


@pytest.mark.parametrize("version", range(1, module.STATE_VERSION + 1))
def test_a_checkpoint_of_each_format_version_still_opens(tmp_path, version):
    folder = shutil.copytree(TESTS / "fixtures" / f"checkpoint_v{version}", tmp_path / "run")
    np.testing.assert_equal(asdict(checkpoints_of(run_config(folder)).newest()), asdict(state_at(3, best=0.3)))
    np.testing.assert_equal(files.read_arrays(folder / "net_best.pdparams"), state_at(3).weights)
    assert files.read_metadata(folder / "net_best.pdparams")["class_names"] == ["a", "b"]


def test_a_full_disk_leaves_the_earlier_checkpoints_as_they_were(tmp_path):
    cfg = run_config(tmp_path, keep_checkpoints=1)
    save_epochs(cfg, [1])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(JobError, match=r"net_best\.pdparams.*intact"):
            save_epochs(cfg, [2], size=100_000)
        with pytest.raises(JobError, match=r"00002\.pdstate.*intact"):
            checkpoints_of(cfg).save_state(state_at(2, size=100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_hundred_kills_aimed_at_the_save_damage_nothing(tmp_path):
    command = [sys.executable, "-m", "tests.support.saved_runs", str(tmp_path), "100"]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 20, "too few kills landed inside a write to show anything"


@pytest.mark.parametrize("name", ["Momentum", "AdamW", "RMSProp"])
def test_a_paddlevideo_folder_resumes_with_its_optimizer_state(tmp_path, name):
    import paddle

    from toolkit.solver.optimizers import build_optimizer, restore_optimizer

    def step(model, optimizer):
        model(paddle.to_tensor([[1.0, -2.0]])).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    theirs, ours = (paddle.nn.Sequential(paddle.nn.Linear(2, 3), paddle.nn.Linear(3, 2)) for _ in range(2))
    rate = paddle.optimizer.lr.PiecewiseDecay([5], [0.1, 0.01])
    optimizer = getattr(paddle.optimizer, name)(learning_rate=rate, parameters=theirs.parameters())
    step(theirs, optimizer)
    paddle.save(theirs.state_dict(), str(tmp_path / "net_epoch_00002.pdparams"))
    paddle.save(optimizer.state_dict(), str(tmp_path / "net_epoch_00002.pdopt"))

    state = checkpoints_of(run_config(tmp_path, resume_epoch=2)).newest()
    ours.set_state_dict(state.weights)
    resumed = build_optimizer({"name": name}, ours)
    restore_optimizer(resumed, ours, state.optimizer)
    resumed.set_lr(0.1)
    step(theirs, optimizer)
    step(ours, resumed)
    assert state.epoch == 2
    np.testing.assert_array_equal(ours[0].weight.numpy(), theirs[0].weight.numpy())
