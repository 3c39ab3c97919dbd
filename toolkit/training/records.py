"""All that a run writes. Only rank 0 does, and it tells the others what it finds."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.inference.evaluate import Evaluation
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.modeling.weights.files import read_arrays
from toolkit.runs.checkpoints import PADDLEVIDEO_STATE, STATE, TrainingState, saved_files
from toolkit.runs.description import Description
from toolkit.runs.folder import RunFolder
from toolkit.runtime import ranks
from toolkit.training.batch_norm import Arrays
from toolkit.training.tensorboard import Board


def has_checkpoint(cfg: Config) -> bool:
    return ranks.broadcast(bool(saved_files(Path(cfg.output_dir), cfg.model_name, STATE, PADDLEVIDEO_STATE)))


class Records(ExitStack):
    """Holds the output folder from `open` until the end of its block."""

    def __init__(self, description: Description, resume: bool) -> None:
        super().__init__()
        self.writes = ranks.rank() == 0
        self._cfg = description.config
        self.folder = RunFolder(description, resume)
        self._board: Board | None = None

    def open(self) -> TrainingState | None:
        """Take the folder, and return the state to go on from. Every rank calls it."""
        ranks.barrier()  # Files may be moved aside, and another rank may still be reading its weights from them.
        if not self.writes:
            return ranks.broadcast(None)
        self.enter_context(self.folder)
        state, self.folder.state = self.folder.state, None  # It is large, and needed only once.
        if self._cfg.tensorboard:
            self._board = self.enter_context(closing(Board(self._cfg.output_dir, state.epoch if state else 0)))
        return ranks.broadcast(state)

    def log_epoch(self, row: Mapping[str, Any]) -> None:
        self.folder.log_epoch(row)
        if self._board:
            self._board.add(row)

    def best_weights(self) -> Arrays | None:
        """Every rank calls it."""
        path = self.folder.checkpoints.best_path
        return ranks.broadcast(read_arrays(path) if self.writes and path.exists() else None)

    def write_report(
        self,
        train: Dataset,
        evaluation: Evaluation | None,
        valid: Dataset | None,
        unreadable: list[Failure],
        events: Mapping[str, Any] | None,
        doubts: list[str],
    ) -> None:
        if self.writes:
            from toolkit.report.of_run import write_training_report  # The plotting library is slow to load.

            write_training_report(
                self._cfg, train, evaluation, valid, unreadable=unreadable, events=events, doubts=doubts
            )
