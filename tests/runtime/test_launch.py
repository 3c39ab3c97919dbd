"""Whole jobs under Paddle's launcher, on loopback."""

import signal
import sys

import psutil
import pytest

from toolkit.errors import ConfigError
from toolkit.modeling.cpu.onednn import has_bfloat16
from toolkit.runtime import launch

from support.tiny import main_command, read_metrics, run_main, write_config
from support.training import FAULTY, SMOOTH, as_flags, difference, free_port, started, train, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle has collectives only on Linux")


@pytest.mark.parametrize(("threads", "nproc", "expected"), [("8", 2, "4"), ("8", 16, "1"), ("3", 2, "3")])
def test_ranks_share_the_cores_unless_the_user_chose(monkeypatch, threads, nproc, expected):
    monkeypatch.setattr(launch, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert launch.rank_environment(nproc)["OMP_NUM_THREADS"] == expected


def test_all_flags_combine_on_a_tsm_model(tmp_path):
    config = write_config(tmp_path, resnet=True)
    work = tmp_path / "work"
    work.mkdir()
    flags = ["--multigrid", "--amp", "--fleet", "--validate", "--nproc", 2]
    small = ["MODEL.backbone.width=8", "MODEL.head.in_channels=64", "DATASET.batch_size=1", "MULTIGRID.bn_base_size=2"]
    done = run_main("-c", config, *flags, *as_flags(small), cwd=work, env={"CUDA_VISIBLE_DEVICES": ""})
    rows = read_metrics(tmp_path / "out")
    assert [(row["epoch"], row["frames"]) for row in rows] == [(1, 2), (2, 2), (3, 4)]
    assert rows[-1]["val_samples"] == 6
    assert done.stdout.startswith("Best weights") and done.stdout.count("Best weights") == 1
    assert done.stderr.count("in bfloat16 on 2 CPU rank(s)" if has_bfloat16() else "training runs in fp32") == 1
    assert "2 CPU rank(s)" in done.stderr
    assert not list(work.iterdir())


def test_a_mistake_reaches_the_user_once_with_status_2(tmp_path):
    config = write_config(tmp_path, resnet=True)
    done = run_main("-c", config, "--nproc", 2, "-o", "GRADIENT_ACCUMULATION.global_batch_size=4", status=2)
    assert done.stderr.count("error: ") == 1 and "not a multiple of the 8" in done.stderr
    assert done.stdout == ""


PROBE = """
import os, psutil
from toolkit import TASKS

@TASKS.register()
def probe(cfg):
    if os.environ["PADDLE_TRAINER_ID"] != "0":  # What another rank prints goes to a log.
        return
    folder = os.environ["PADDLE_LOG_DIR"]
    logs = [open(entry).read() for entry in os.scandir(folder) if entry.is_file()]
    titles = [" ".join(process.cmdline()) for process in (psutil.Process(), psutil.Process().parent())]
    print(os.environ["https_proxy"], os.environ["PADDLE_CURRENT_ENDPOINT"].split(":")[0], end=" ")
    print(len(logs) > 2, "hunter2" in "".join(logs + titles))
"""


def test_ranks_get_the_environment_and_the_launcher_does_not(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    proxy = f"http://me:hunter2@127.0.0.1:{free_port()}"
    hostile = {"https_proxy": proxy, "POD_IP": "127.0.0.9", "PADDLE_NNODES": "3", "PADDLE_NPROC_PER_NODE": "1"}
    overrides = as_flags([f"imports=[{tmp_path / 'probe.py'}]", "model_name=hunter2"])
    done = run_main("-c", "quickstart", "--task", "probe", "--nproc", 2, *overrides, env=hostile, cwd=tmp_path)
    assert done.stdout.split() == [proxy, "127.0.0.1", "True", "False"]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_ranks_are_refused_where_paddle_has_no_collectives(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(ConfigError, match="--nproc needs Linux"):
        launch.launch(2, [])


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def signalled_job(tmp_path, number):
    """Signal the command in the middle of training, and check that none of its processes outlives it."""
    command = main_command("-c", write_config(tmp_path), "--nproc", 2, *as_flags([*FAULTY, "epochs=10000"]))
    cue = tmp_path / "cue"
    with started([command], [{"FAULT": "announce 0 2", "FAULT_CUE": str(cue)}]) as (job,):
        wait_for(lambda: cue.exists() or job.poll() is not None)
        family = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(number)
        _, log = job.communicate(timeout=120)
    assert len(family) >= 3
    wait_for(lambda: not any(map(alive, family)), seconds=60)
    return job.returncode, log


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_saves_and_stops_the_job(tmp_path, number):
    status, log = signalled_job(tmp_path, number)
    assert (status, log.count(f"Stopped by {number.name}")) == (1, 1), log
    assert list((tmp_path / "out").glob("*_step_*.pdstate"))


@pytest.mark.slow
def test_no_rank_outlives_a_killed_command(tmp_path):
    assert signalled_job(tmp_path, signal.SIGKILL)[0] == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("die 0 2", 1, "rank 0 died"),
        ("die 1 2", 1, "rank 1 died"),
        ("die_in_backward 1 2", 1, "rank 1 died"),
        ("stall 1 2", 1, "rank 1 has stalled"),
        ("freeze 0 2", 1, "rank 0 does not answer"),
        ("refuse 0 2", 2, "clip.mp4 is cursed"),
        ("refuse 1 2", 2, "clip.mp4 is cursed"),
    ],
)
def test_a_failing_rank_ends_the_job_with_one_message(tmp_path, fault, status, message):
    flags = ["--nproc", 2, *as_flags([*FAULTY, "PARALLEL.step_timeout=8"])]
    done = run_main("-c", write_config(tmp_path), *flags, status=status, env={"FAULT": fault})
    assert (done.stderr.count(message), done.stderr.count("error: ")) == (1, 1), done.stderr


@pytest.mark.slow
def test_two_launchers_train_one_model_and_resume_it_without_a_shared_disk(tmp_path):
    config = write_config(tmp_path)
    for epochs in (1, 2):
        node_options = ["--host", "127.0.0.1", "--nnodes", "2", "--master", f"127.0.0.1:{free_port()}"]
        commands = []
        for node in range(2):
            own = [*SMOOTH, "DATASET.batch_size=2", f"epochs={epochs}", f"output_dir={tmp_path / f'node{node}'}"]
            script = main_command("-c", config, "--resume", *as_flags(own))[1:]
            launcher = [sys.executable, "-m", "paddle.distributed.launch", "--log_dir", str(tmp_path / f"log{node}")]
            commands.append([*launcher, *node_options, "--rank", str(node), *script])
        with started(commands, [{"GLOO_SOCKET_IFNAME": "lo"}] * 2) as launchers:
            logs = [launcher.communicate(timeout=600) for launcher in launchers]
        assert [launcher.returncode for launcher in launchers] == [0, 0], logs
    assert "Resuming after 1 epoch" in logs[0][0]
    train(config, tmp_path / "alone", *SMOOTH)
    assert difference(tmp_path / "alone", tmp_path / "node0") < 1e-5
    assert not (tmp_path / "node1").exists()
