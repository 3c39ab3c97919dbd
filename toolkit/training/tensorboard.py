"""`tensorboard: true`: the numbers of metrics.jsonl as TensorBoard scalars."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from toolkit.errors import ConfigError


def require_tensorboard() -> None:
    if find_spec("tensorboardX") is None:
        raise ConfigError("tensorboard: true needs tensorboardX. Install it: pip install tensorboardX")


class Board:
    def __init__(self, output_dir: str, first_epoch: int) -> None:
        from tensorboardX import SummaryWriter

        # A resumed run does some epochs again, and TensorBoard should forget their first attempt.
        self._writer = SummaryWriter(str(Path(output_dir, "tensorboard")), purge_step=first_epoch + 1)

    def add(self, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if name != "epoch":
                self._writer.add_scalar(name, value, row["epoch"])
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
