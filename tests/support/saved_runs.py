"""Small configs and states for the checkpoint tests. As a script, it kills saves and checks what they leave."""

import os
import random
import signal
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

from toolkit.config.node import Config
from toolkit.modeling.weights.files import read_arrays
from toolkit.runs.checkpoints import Checkpoints, TrainingState
from toolkit.runs.description import Description
from toolkit.target import Target


def run_config(folder, **keys):
    model = {"framework": "Recognizer2D", "backbone": {"name": "ResNet", "depth": 18}}
    values = {"model_name": "net", "output_dir": str(folder), "MODEL": model, "DATASET": {"class_names": ["a", "b"]}}
    return Config(values | keys)


def checkpoints_of(cfg):
    return Checkpoints(described(cfg))


def described(cfg):
    return Description(cfg, Target.of(cfg.DATASET.get("class_names")))


def state_at(epoch, step=0, best=None, size=2):
    """A state whose arrays tell when it was made."""
    weights = {"fc.weight": np.full(size, epoch + step / 100, "float32")}
    optimizer = {"fc.weight/velocity": -weights["fc.weight"]}
    return TrainingState(epoch, step, best, weights, optimizer, {"ema:n": np.array([epoch])}, {"scale": 2.0})


def save_epochs(cfg, epochs, size=2):
    """End each epoch as training does, with a score that rises."""
    checkpoints = checkpoints_of(cfg)
    for epoch in epochs:
        state = state_at(epoch, best=epoch / 10, size=size)
        checkpoints.save_best(state.weights, epoch, state.best)
        checkpoints.save_epoch(state.weights, epoch)
        checkpoints.save_state(state)


def kill_saves(folder, kills):
    """Returns how many of the kills caught a file half written."""
    cfg, rng, caught = run_config(folder, keep_checkpoints=1), random.Random(0), 0
    save_epochs(cfg, [1])
    reached = 1
    for _ in range(kills):
        if (writer := os.fork()) == 0:
            try:
                save_epochs(cfg, count(reached + 1), size=200_000)
            finally:
                os._exit(1)
        deadline = time.monotonic() + 30
        while not any(folder.glob(".*.partial")) and time.monotonic() < deadline:
            time.sleep(0.0002)
        time.sleep(rng.uniform(0, 0.015))
        os.kill(writer, signal.SIGKILL)
        assert os.waitpid(writer, 0)[1] == signal.SIGKILL
        for partial in folder.glob(".*.partial"):
            caught += 1
            partial.unlink()
        assert all(read_arrays(path) for path in folder.iterdir())
        state = checkpoints_of(cfg).newest()
        assert state.epoch >= reached and (state.weights["fc.weight"] == state.epoch).all()
        reached = state.epoch
    return caught


if __name__ == "__main__":
    print(kill_saves(Path(sys.argv[1]), int(sys.argv[2])))
