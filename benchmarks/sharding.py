"""The memory of each rank under data parallelism, sharding and a pipeline, while a recipe trains on noise.

Every block of a transformer is trained. Each row is a job of its own, so that its peaks are its own. They are resident
memory on CPUs, and on GPUs what Paddle has allocated on the card.
"""

import argparse
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from harness import add_rows_option, machine

from toolkit import get_config, train_model
from toolkit.runtime import ranks
from toolkit.runtime.device import choose_device
from toolkit.runtime.launch import rank_environment

STRATEGIES = ("data_parallel", "sharded", "pipeline")
COLUMNS = {"state": "Optimizer's state", "stepping": "Peak while stepping", "whole": "Peak with a checkpoint"}
STEPS = 3


def peak_megabytes() -> float:
    if choose_device() == "gpu":
        return sys.modules["paddle"].device.cuda.max_memory_allocated() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_rank(recipe: str, overrides: list[str], folder: str) -> None:
    choose_device()
    from toolkit.training.learner import Learner
    from toolkit.training.records import Records

    cfg = get_config(recipe, [f"output_dir={folder}/run", "epochs=1", "MODEL.backbone.pretrained=null", *overrides])
    cfg.DATASET.train = {"format": "SyntheticDataset", "samples": STEPS * cfg.DATASET.batch_size * ranks.world_size()}
    if "frozen_blocks" in cfg.MODEL.backbone:
        cfg.MODEL.backbone.frozen_blocks = 0
    figures, snapshot = {}, Learner.snapshot

    def after_the_last_step(learner: Learner) -> object:
        slots = [tensor for by_name in learner._optimizer._accumulators.values() for tensor in by_name.values()]
        figures.update(state=sum(int(x.size) * x.element_size() for x in slots) / 1e6, stepping=peak_megabytes())
        return snapshot(learner)

    with patch.object(Learner, "snapshot", after_the_last_step), patch.object(Records, "write_report"):
        train_model(cfg, validate=False)
    Path(folder, f"{ranks.rank()}.json").write_text(json.dumps(figures | {"whole": peak_megabytes()}))


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def run_job(count: int, recipe: str, overrides: list[str]) -> list[dict[str, float]]:
    master, *ends = (free_address() for _ in range(count + 1))
    job = {"PADDLE_MASTER": master, "PADDLE_TRAINERS_NUM": str(count), "PADDLE_TRAINER_ENDPOINTS": ",".join(ends)}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--rank_in", folder, "-c", recipe, *(f"-o{text}" for text in overrides)]
        own = [
            {"PADDLE_TRAINER_ID": str(rank), "FLAGS_selected_gpus": str(rank), "PADDLE_CURRENT_ENDPOINT": end}
            for rank, end in enumerate(ends)
        ]
        processes = [subprocess.Popen(command, env=rank_environment(count) | job | each) for each in own]
        if any([process.wait() for process in processes]):  # noqa: C419  (waits for all)
            sys.exit("A rank failed.")
        return [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", default="image/dinov2_small")
    parser.add_argument("-o", "--override", action="append", default=["DATASET.batch_size=2", "log_level=ERROR"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[2])
    parser.add_argument("--rank_in", help=argparse.SUPPRESS)
    add_rows_option(parser)
    arguments = parser.parse_args()
    if arguments.rank_in:
        return run_rank(arguments.config, arguments.override, arguments.rank_in)
    print(f"\nMegabytes on each rank for {os.path.basename(arguments.config)}, on {machine()}\n")
    print("| Strategy | Ranks |", " | ".join(COLUMNS.values()), "|\n|---|---|---|---|---|")
    for count in arguments.ranks:
        for strategy in STRATEGIES:
            if not arguments.rows or any(text in strategy for text in arguments.rows):
                by_rank = run_job(count, arguments.config, [*arguments.override, f"PARALLEL.strategy={strategy}"])
                cells = (", ".join(f"{figures[key]:.0f}" for figures in by_rank) for key in COLUMNS)
                print(f"| {strategy} | {count} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
