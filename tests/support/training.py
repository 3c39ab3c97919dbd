"""Helpers for the tests of training."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from toolkit import get_config, train_model
from toolkit.errors import JobError, ReelkitError
from toolkit.modeling.weights.files import read_arrays

from support.tiny import BACKBONE_FILE, ROOT

FAULTY = [f"imports=[{BACKBONE_FILE}, {BACKBONE_FILE.with_name('faults.py')}]", "MODEL.head.name=FaultyHead"]
# Nothing in this model depends on how samples are grouped.
SMOOTH = ["MODEL.backbone.batch_norm=false", "MODEL.head.drop_ratio=0", "MODEL.head.std=0.5", "OPTIMIZER.grad_clip=0.5"]


def train(config, folder, *overrides, **flags):
    cfg = get_config(config, [f"output_dir={folder}", *overrides])
    train_model(cfg, **{"validate": False, **flags})
    return cfg


def last_weights(folder):
    return read_arrays(max(Path(folder).glob("*_epoch_*.pdparams")))


def difference(first, second):
    """The largest difference between the last weights of two runs."""
    first, second = last_weights(first), last_weights(second)
    assert first.keys() == second.keys()
    return max(float(np.abs(first[key] - second[key]).max()) for key in first)


def as_flags(overrides):
    return [word for override in overrides for word in ("-o", override)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def started(commands, environments):
    """Processes with captured output. They and their children are gone after the block."""
    processes = [
        subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for command, own in zip(commands, environments, strict=True)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.Error):
                        member.kill()
            process.communicate()


def bare_ranks(count, command, **environment):
    """Ranks on loopback without Paddle's launcher, which would take as long to start as they do."""
    endpoints = [f"127.0.0.1:{free_port()}" for _ in range(count)]
    common = {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
        "GLOO_SOCKET_IFNAME": "lo",
        "PADDLE_MASTER": f"127.0.0.1:{free_port()}",
        "PADDLE_TRAINERS_NUM": str(count),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        **environment,
    }
    own = [
        {"PADDLE_TRAINER_ID": str(rank), "FLAGS_selected_gpus": str(rank), "PADDLE_CURRENT_ENDPOINT": end}
        for rank, end in enumerate(endpoints)
    ]
    return started([command] * count, [common | variables for variables in own])


def train_on_ranks(count, config, runs):
    """Do several runs in one job. Each is (folder, overrides, flags, FAULT). Returns each rank's errors, run by run.

    A run whose flags name a `config` uses that one.
    """
    command = [sys.executable, "-m", __name__, str(config), json.dumps(runs, default=str)]
    with bare_ranks(count, command) as processes:
        outputs = [process.communicate(timeout=1800) for process in processes]
    assert not any(process.returncode for process in processes), "\n".join(log[-3000:] for _, log in outputs)
    return [json.loads(output.splitlines()[-1]) for output, _ in outputs], outputs[0][1]


def _run_rank(config, runs):
    errors = []
    for folder, overrides, flags, fault in json.loads(runs):
        os.environ["FAULT"] = fault or "none -1 0"
        try:
            own = flags.pop("config", config)
            train(own, folder.format(rank=os.environ["PADDLE_TRAINER_ID"]), *overrides, **flags)
            errors.append(None)
        except (ReelkitError, JobError) as error:
            errors.append(f"{type(error).__name__}: {error}")
    print(json.dumps(errors))


if __name__ == "__main__":
    from toolkit.training.records import Records

    Records.write_report = lambda *_: None  # Drawing takes longer than these runs do.
    _run_rank(*sys.argv[1:])
