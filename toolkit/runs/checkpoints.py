"""A run's weights and training state on disk. Nothing here needs Paddle."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolkit.config.node import plain
from toolkit.errors import ConfigError, JobError, WeightsError
from toolkit.modeling.weights.files import NewerFormatError, read_arrays, read_metadata, write_weights
from toolkit.runs.description import Description
from toolkit.runs.paddlevideo_state import read_paddlevideo_state
from toolkit.runs.provenance import Provenance

log = logging.getLogger(__name__)

Arrays = Mapping[str, np.ndarray]

STATE_VERSION = 1
WEIGHTS, STATE, PADDLEVIDEO_STATE = ".pdparams", ".pdstate", ".pdopt"
_GROUPS = ("weights", "optimizer", "extra_arrays")
_STATES_ALWAYS_KEPT = 2  # The second is there for when the first is damaged after it was written.
_SHOWN_DIFFERENCES = 5


@dataclass
class TrainingState:
    """All that an interrupted run needs: it has finished `epoch` epochs, and `step` batches of the next."""

    epoch: int
    step: int
    best: float | None
    weights: Arrays
    optimizer: Arrays
    extra_arrays: Arrays = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    provenance: Provenance | None = None
    """Of a state that was read."""


class Saved(NamedTuple):
    """A file named after the point of training at which it was written."""

    epoch: int
    step: int
    path: Path


def saved_files(folder: Path, model_name: str, *suffixes: str) -> list[Saved]:
    """Oldest first. At one point of training, our own state comes after PaddleVideo's."""
    pattern = re.compile(rf"{re.escape(model_name)}_epoch_(\d+)(?:_step_(\d+))?")
    paths = [path for path in folder.glob("*_epoch_*") if path.suffix in suffixes]
    return sorted(Saved(int(m[1]), int(m[2] or 0), path) for path in paths if (m := pattern.fullmatch(path.stem)))


class Checkpoints:
    def __init__(self, description: Description, folder: Path | None = None) -> None:
        self._description, self._cfg = description, (cfg := description.config)
        self._folder = folder or Path(cfg.output_dir)
        self.best_path = self._folder / f"{cfg.model_name}_best{WEIGHTS}"

    def epoch_path(self, epoch: int, suffix: str = WEIGHTS) -> Path:
        return self._folder / f"{self._cfg.model_name}_epoch_{epoch:05d}{suffix}"

    def save_best(self, arrays: Arrays, epoch: int, score: float | None = None) -> None:
        self._write(self.best_path, arrays, epoch=epoch, score=score)

    def save_epoch(self, arrays: Arrays, epoch: int) -> None:
        self._write(self.epoch_path(epoch), arrays, epoch=epoch)

    def save_state(self, state: TrainingState) -> None:
        """Write the state, and only then delete the checkpoints that it makes needless."""
        path = self.epoch_path(state.epoch, f"_step_{state.step:07d}{STATE}" if state.step else STATE)
        arrays = {f"{group}:{key}": array for group in _GROUPS for key, array in vars(state)[group].items()}
        extra = dict(state.extra)
        if self._cfg.get("private"):
            extra["unreadable"] = [
                (row[0], f"sample {row[0] + 1}", "unreadable") for row in extra.get("unreadable", ())
            ]
        progress = {"version": STATE_VERSION, "step": state.step, "best": state.best, "extra": extra}
        self._write(path, arrays, epoch=state.epoch, state=progress)
        self._prune()

    def newest(self) -> TrainingState | None:
        """The state that `resume_epoch` names, or else the newest whole one."""
        candidates = self._saved(STATE, PADDLEVIDEO_STATE)[::-1]
        if wanted := self._cfg.get("resume_epoch"):
            return self._named(wanted, [saved for saved in candidates if saved.step == 0])
        for saved in candidates:
            try:
                return self._read(saved)
            except NewerFormatError:
                raise
            except WeightsError as error:
                log.warning("Passing over a damaged checkpoint. %s", error)
        return None

    def best_score(self) -> float | None:
        """The validation accuracy of the best weights on disk, if they state it."""
        with suppress(WeightsError, OSError):
            return (read_metadata(self.best_path) or {}).get("score")
        return None

    def _named(self, epoch: int, candidates: list[Saved]) -> TrainingState:
        for saved in candidates:
            if saved.epoch == epoch:
                return self._read(saved)
        epochs = ", ".join(map(str, sorted({saved.epoch for saved in candidates}))) or "none"
        raise ConfigError(
            f"resume_epoch is {epoch}, but {self.epoch_path(epoch, STATE)} does not exist. Epochs that can be "
            f"resumed there: {epochs}. Check output_dir and model_name, or use --resume to take the newest."
        )

    def _read(self, saved: Saved) -> TrainingState:
        if saved.path.suffix == PADDLEVIDEO_STATE:
            weights, optimizer = read_paddlevideo_state(saved.path.with_suffix(WEIGHTS), saved.path)
            state = TrainingState(saved.epoch, 0, None, weights, optimizer)
        else:
            try:
                state = self._read_own(saved.path)
            except (KeyError, TypeError, AttributeError) as error:
                raise WeightsError(f"{saved.path} is not laid out as a training state ({error!r}).") from error
        # The best weights may come from a later epoch than this state, and must not give way to worse ones.
        state.best = max((score for score in (state.best, self.best_score()) if score is not None), default=None)
        return state

    def _read_own(self, path: Path) -> TrainingState:
        metadata = read_metadata(path) or {}
        progress = metadata.get("state")
        if not isinstance(progress, dict):
            raise WeightsError(f"{path} is cut short, or is not a training state.")
        if progress["version"] > STATE_VERSION:
            raise NewerFormatError(
                f"{path} holds training state of version {progress['version']}, and this Reelkit reads up to "
                f"{STATE_VERSION}. Upgrade Reelkit to resume it."
            )
        groups: dict[str, dict[str, np.ndarray]] = {group: {} for group in _GROUPS}
        for name, array in read_arrays(path).items():
            group, _, key = name.partition(":")
            groups[group][key] = array
        self._require_same_model(path, metadata)
        more = {"extra": progress["extra"], "provenance": Provenance.read(metadata.get("provenance")), **groups}
        return TrainingState(metadata["epoch"], progress["step"], progress["best"], **more)

    def _require_same_model(self, path: Path, metadata: Mapping[str, Any]) -> None:
        changes = [
            *_differences("the class list", metadata["class_names"], self._description.target.names),
            *_differences("MODEL", metadata["config"]["MODEL"], plain(self._cfg.MODEL)),
            *_differences(
                "OPTIMIZER.name", *(c.get("OPTIMIZER", {}).get("name") for c in (metadata["config"], self._cfg))
            ),
        ]
        if changes:
            raise ConfigError(
                f"Cannot resume from {path}: {'; '.join(changes[:_SHOWN_DIFFERENCES])}. Undo the change, or start "
                "a new run without --resume and resume_epoch; -w starts it from these weights."
            )

    def _write(self, path: Path, arrays: Arrays, **facts: Any) -> None:
        try:
            write_weights(path, arrays, self._description.metadata() | facts)
        except OSError as error:
            raise JobError(
                f"Could not write {path}: {error.strerror or error}. The earlier checkpoints are intact. "
                "Make room (keep_checkpoints limits their number), then continue with --resume."
            ) from error

    def _saved(self, *suffixes: str) -> list[Saved]:
        return saved_files(self._folder, self._cfg.model_name, *suffixes)

    def _prune(self) -> None:
        if keep := self._cfg.get("keep_checkpoints"):
            for saved in self._saved(WEIGHTS)[:-keep]:
                saved.path.with_suffix(PADDLEVIDEO_STATE).unlink(missing_ok=True)
                saved.path.unlink()
        # A state stays as long as its epoch's weights, so that resume_epoch can name any epoch that was kept.
        for saved in self._saved(STATE)[:-_STATES_ALWAYS_KEPT]:
            if not saved.path.with_suffix(WEIGHTS).exists():
                saved.path.unlink()


def _differences(where: str, was: Any, now: Any) -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        # `pretrained` is not read when resuming, so that file may have moved.
        for key in sorted({*was, *now} - {"pretrained"}):
            yield from _differences(f"{where}.{key}", was.get(key), now.get(key))
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from _differences(f"{where}[{index}]", *pair)
    elif was != now:
        yield f"{where} was {was!r:.120} and is now {now!r:.120}"
