import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from toolkit.errors import ConfigError
from toolkit.runs.folder import RunFolder, read_history

from support.saved_runs import described, run_config, save_epochs

HOLD_THE_FOLDER = """
import sys
from tests.support.saved_runs import described, run_config
from toolkit.runs.folder import RunFolder
with RunFolder(described(run_config(sys.argv[1]))):
    print("locked", flush=True)
    sys.stdin.read()
"""


def finished_run(folder, epochs=3):
    cfg = run_config(folder)
    with RunFolder(described(cfg)) as run:
        for epoch in range(1, epochs + 1):
            run.log_epoch({"epoch": epoch})
            save_epochs(cfg, [epoch])


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)


@pytest.mark.parametrize("model_name", ["net", "another"])
def test_a_new_run_moves_the_old_one_aside_and_leaves_other_files(tmp_path, caplog, model_name):
    finished_run(tmp_path)
    create(
        tmp_path, "report.html", "test/metrics.json", "export/reelkit_onnx.json", "debug/epoch_00001_step_000010.npz"
    )
    old = contents(tmp_path)
    others = {"notes.txt", "test/clip.mp4", "kinetics_best.pdparams", "export/sales.csv", "debug/core"}
    create(tmp_path, *others)
    with (
        caplog.at_level(logging.INFO, "toolkit"),
        RunFolder(described(run_config(tmp_path, model_name=model_name))) as run,
    ):
        assert run.state is None
    assert contents(tmp_path / "previous" / "001") == old
    in_service = {"export/reelkit_onnx.json", "export/EARLIER_MODEL.json"}
    left = {name for name in contents(tmp_path) if not name.startswith("previous")}
    assert left == {"config.yaml", *in_service, *others}
    assert str(tmp_path / "previous" / "001") in caplog.text


def test_each_earlier_run_gets_a_folder_of_its_own(tmp_path):
    for epochs in (1, 2, 3):
        finished_run(tmp_path, epochs)
    assert [len(read_history(tmp_path / name)) for name in ("previous/001", "previous/002", ".")] == [1, 2, 3]


def test_paths_into_the_old_run_follow_it(tmp_path):
    finished_run(tmp_path)
    best = tmp_path / "net_best.pdparams"
    weights, cfg = best.read_bytes(), run_config(tmp_path)
    cfg.MODEL.backbone.pretrained = str(best)
    with RunFolder(described(cfg)) as run:
        assert Path(run.relocated(best)).read_bytes() == weights
        assert run.relocated("timm/resnet18.a1_in1k") == "timm/resnet18.a1_in1k"
    saved = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert Path(saved["MODEL"]["backbone"]["pretrained"]).read_bytes() == weights


def test_resuming_drops_only_what_a_kill_left_unfinished(tmp_path):
    finished_run(tmp_path)
    before = contents(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"epoch": 4}\n{"epo')
    create(tmp_path, ".net_best.pdparams.0123abcd.partial")
    with RunFolder(described(run_config(tmp_path)), resume=True) as run:
        assert run.state.epoch == 3
    assert contents(tmp_path) == before


def test_going_back_to_an_epoch_sets_the_later_ones_aside(tmp_path):
    finished_run(tmp_path)
    with RunFolder(described(run_config(tmp_path, resume_epoch=1))):
        assert read_history(tmp_path) == [{"epoch": 1}]
    assert {"net_epoch_00003.pdparams", "metrics.jsonl"} <= set(contents(tmp_path / "previous" / "001"))
    with RunFolder(described(run_config(tmp_path)), resume=True) as run:
        assert (run.state.epoch, run.state.best) == (1, 0.3)


def test_a_refused_resume_changes_nothing_and_frees_the_folder(tmp_path):
    finished_run(tmp_path)
    before = contents(tmp_path)
    changed = RunFolder(described(run_config(tmp_path, DATASET={"class_names": ["x", "y"]})), resume=True)
    with pytest.raises(ConfigError, match="class list"), changed:
        pass
    assert contents(tmp_path) == before
    with RunFolder(described(run_config(tmp_path)), resume=True) as run:
        assert run.state.epoch == 3


def test_a_best_file_of_unknown_score_is_copied_before_it_can_be_replaced(tmp_path):
    weights = pickle.dumps({"fc.weight": np.ones(2, "float32")}, protocol=4)
    for name in ("net_best.pdparams", "net_epoch_00001.pdparams"):
        (tmp_path / name).write_bytes(weights)
    (tmp_path / "net_epoch_00001.pdopt").write_bytes(pickle.dumps({}, protocol=4))
    with RunFolder(described(run_config(tmp_path)), resume=True) as run:
        assert run.state.epoch == 1
    assert contents(tmp_path / "previous" / "001") == {"net_best.pdparams": weights}


def test_two_runs_cannot_share_a_folder_and_a_killed_one_frees_it(tmp_path):
    command = [sys.executable, "-c", HOLD_THE_FOLDER, str(tmp_path)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(ConfigError, match="Another run"), RunFolder(described(run_config(tmp_path))):
            pass
        assert not (tmp_path / "previous").exists()
        holder.kill()
    finished_run(tmp_path)
    assert len(read_history(tmp_path)) == 3


def test_without_flock_a_live_run_holds_the_folder_and_a_dead_one_does_not(tmp_path, monkeypatch):
    finished_run(tmp_path)  # Where flock works, it leaves an empty .lock.
    without_flock = "import fcntl, os\nfcntl.flock = lambda *_: os.close(-1)\n"
    monkeypatch.setattr("fcntl.flock", lambda *_: os.close(-1))
    command, pipe = [sys.executable, "-c", without_flock + HOLD_THE_FOLDER, str(tmp_path)], subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(ConfigError, match=r"Another run .* delete .*\.lock\.pid"):
            finished_run(tmp_path)
        holder.kill()
    finished_run(tmp_path, epochs=2)
    assert len(read_history(tmp_path)) == 2 and not (tmp_path / ".lock.pid").exists()


def test_an_output_dir_that_is_a_file_is_refused(tmp_path):
    create(tmp_path, "taken")
    with pytest.raises(ConfigError, match="output_dir"), RunFolder(described(run_config(tmp_path / "taken"))):
        pass


def test_the_history_stays_json_when_a_loss_is_not_finite(tmp_path):
    with RunFolder(described(run_config(tmp_path))) as run:
        run.log_epoch({"epoch": 1, "train_loss": float("nan")})
    assert (tmp_path / "metrics.jsonl").read_text() == '{"epoch": 1, "train_loss": null}\n'


def test_resuming_keeps_a_summary_that_is_the_users_own(tmp_path):
    finished_run(tmp_path)
    (tmp_path / "summary.json").write_text(own := '{"weights": "70 kg"}')
    with RunFolder(described(run_config(tmp_path)), resume=True):
        assert (tmp_path / "previous/001/summary.json").read_text() == own


def test_resuming_names_the_results_that_it_leaves_behind(tmp_path, caplog):
    finished_run(tmp_path)
    with RunFolder(described(run_config(tmp_path)), resume=True):
        assert "will not follow" not in caplog.text
    create(tmp_path, "export/reelkit_onnx.json")
    with RunFolder(described(run_config(tmp_path)), resume=True):
        assert "export/ will not follow" in caplog.text and "test/" not in caplog.text
