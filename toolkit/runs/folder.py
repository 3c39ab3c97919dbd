"""The output folder of a training run: one run at a time, and nothing of an earlier run overwritten."""

import json
import logging
import math
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from toolkit.config.node import with_values
from toolkit.config.read import CONFIG, read_config
from toolkit.config.write import write_config
from toolkit.errors import JobError, ReelkitError
from toolkit.modeling.weights.files import amend_metadata
from toolkit.runs.calibration import Calibration
from toolkit.runs.checkpoints import PADDLEVIDEO_STATE, STATE, WEIGHTS, Checkpoints, TrainingState, saved_files
from toolkit.runs.description import Description
from toolkit.runs.displaced import leave_in_service
from toolkit.runs.lock import STAGING_PREFIX, holding
from toolkit.runs.provenance import Provenance
from toolkit.runs.result import SUMMARY, Result, read_summary, repoint_summary
from toolkit.runs.tested import COMPARISON_RESULTS, TEST_RESULTS
from toolkit.runtime.files import atomic_write, replace_file
from toolkit.runtime.signals import StopRequest, handling_stop_signals

log = logging.getLogger(__name__)

_HISTORY, ANSWERS, KEPT = "metrics.jsonl", "validation.npz", "descriptors.kept"
# Narrow patterns, because a user's own files may share these folders.
_RESULTS = (
    "report.html",
    SUMMARY,
    KEPT,
    *TEST_RESULTS,
    *COMPARISON_RESULTS,
    ANSWERS,
    "debug/epoch_*_step_*.npz",
    "profile/*.paddle_trace.json",
    "tensorboard/events.out.tfevents.*",
)


class RunFolder:
    """Entering takes the lock and readies the folder. `state` is then where to go on from, or None for a new run.

    A fit cannot be resumed, so it works in a hidden folder, and the earlier run stays whole until `finish`.
    """

    def __init__(self, description: Description, resume: bool = False) -> None:
        self.description, cfg = description, description.config
        self.path = Path(cfg.output_dir)
        self.work = self.path / f"{STAGING_PREFIX}fit" if "LINEAR_FIT" in cfg else self.path
        self.state: TrainingState | None = None
        self.displaced: Path | None = None
        self._cfg = cfg
        self._resume = resume or bool(cfg.get("resume_epoch"))
        self._moved: dict[Path, Path] = {}

    def __enter__(self) -> "RunFolder":
        with ExitStack() as stack:
            stack.enter_context(holding(self.path))
            if self.work == self.path:
                self._prepare()
            else:
                self.work.mkdir()
                stack.callback(shutil.rmtree, self.work, ignore_errors=True)
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.description, self.work)

    def describe(self, description: Description) -> None:
        """Write config.yaml. `pretrained:` follows weights that were moved aside, so that it repeats the run."""
        network = with_values(description.config.MODEL, "pretrained", self._follow)
        config = Description.of_run(description.config, description.target, {"MODEL": network}).config
        if updated := (config.get("LINEAR_FIT") or {}).get("updates"):
            config.LINEAR_FIT.updates = self.relocated(updated)
        self.description = replace(description, config=config)
        write_config(config, self.work / CONFIG)

    def keep_calibration(self, calibration: Calibration) -> None:
        self.description = replace(self.description, calibration=calibration)
        if (best := self.checkpoints.best_path).exists():
            amend_metadata(best, {"calibration": calibration.stored()})

    def finish(self, provenance: Provenance) -> None:
        """`provenance` has the scores, which mark the best weights as those of a finished run."""
        self.description = replace(self.description, provenance=provenance)
        if (best := self.checkpoints.best_path).exists():
            amend_metadata(best, self.description.metadata())
        if self.work == self.path:
            return
        with handling_stop_signals(StopRequest()):  # To stop here would leave neither run whole.
            self._displace()
            self.describe(self.description)
            for file in sorted(self.work.iterdir(), key=lambda file: file != best):
                replace_file(file, self.path / file.name)
            self.work = self.path

    def result(self, **findings: Any) -> Result:
        findings.setdefault("recipe", network_in_words(self._cfg.MODEL))
        weights, report = self.path / self.checkpoints.best_path.name, self.path / "report.html"
        return Result(weights=weights, report=report, config=self.path / CONFIG, **findings)

    def log_epoch(self, row: Mapping[str, Any]) -> None:
        # JSON has no NaN.
        values = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        try:
            self._write_history([*read_history(self.work), values])
        except OSError as error:
            raise JobError(
                f"Could not write {self.path / _HISTORY}: {error.strerror}. Make room, then continue with --resume."
            ) from error

    def rewind(self, epoch: int, step: int = 0) -> None:
        """Set aside what was written after that point of training, which the run is about to do again."""
        checkpoints = saved_files(self.path, self._cfg.model_name, WEIGHTS, STATE, PADDLEVIDEO_STATE)
        later = [saved.path for saved in checkpoints if (saved.epoch, saved.step) > (epoch, step)]
        history = read_history(self.path)
        if later:
            aside = self._move_aside(later, f"the checkpoints from after epoch {epoch}")
            if history:
                shutil.copy(self.path / _HISTORY, aside)
        if history:
            self._write_history(row for row in history if row["epoch"] <= epoch)

    def relocated(self, path: str | os.PathLike[str]) -> str:
        """Where a file is now, if it was moved aside with an earlier run."""
        with suppress(OSError, ValueError):
            target = Path(os.path.realpath(path))
            for old, new in self._moved.items():
                if target.is_relative_to(old):
                    return str(new / target.relative_to(old))
        return os.fspath(path)

    def _follow(self, pretrained: object) -> object:
        return self.relocated(pretrained) if isinstance(pretrained, str) else pretrained

    def _prepare(self) -> None:
        checkpoints = self.checkpoints
        self.state = checkpoints.newest() if self._resume else None
        if self.state is not None:
            self.rewind(self.state.epoch, self.state.step)
            self._reopen(self.state.provenance)
            if older := [f"{name}/" for name in ("test", "export") if any(self.path.glob(f"{name}/*.json"))]:
                log.warning("%s will not follow the resumed training. Make them again after it.", " and ".join(older))
            if self.state.best is None and checkpoints.best_path.exists():
                # Its score is unknown, as in a folder of PaddleVideo's, so the next validation will replace it.
                aside = self._new_aside_folder()
                shutil.copy2(checkpoints.best_path, aside)
                log.info("Kept a copy of %s in %s.", checkpoints.best_path.name, aside)
        else:
            self._displace()
        self.describe(self.description)

    def _reopen(self, so_far: Provenance | None) -> None:
        """Remove what stands for a finished run. The resumed model has also learned what it had until now."""
        if (self.path / SUMMARY).exists() and read_summary(self.path) is None:
            self._move_aside([self.path / SUMMARY], f"your own {SUMMARY}, which the run would overwrite,")
        for name in (SUMMARY, ANSWERS):
            (self.path / name).unlink(missing_ok=True)
        if so_far and (own := self.description.provenance):
            both = own.after(so_far).model_copy(update={"earlier_samples": so_far.earlier_samples})
            self.description = replace(self.description, provenance=both)

    def _displace(self) -> None:
        if earlier := self._earlier_run():
            self.displaced = self._move_aside(earlier, "an earlier run's files")
            repoint_summary(self.displaced)
            leave_in_service(self.path / "export", self.displaced)

    def _earlier_run(self) -> list[Path]:
        files = [self.path / _HISTORY]
        for name in {self._cfg.model_name, self._earlier_model_name()}:
            files += [self.path / f"{name}_best{suffix}" for suffix in (WEIGHTS, PADDLEVIDEO_STATE)]
            files += [saved.path for saved in saved_files(self.path, name, WEIGHTS, STATE, PADDLEVIDEO_STATE)]
        files += [path for pattern in _RESULTS for path in self.path.glob(pattern)]
        # The config goes last, because it names the other files.
        return [path for path in [*files, self.path / CONFIG] if path.exists()]

    def _earlier_model_name(self) -> str:
        with suppress(ReelkitError):
            if (self.path / CONFIG).is_file() and (name := read_config(self.path / CONFIG).get("model_name")):
                return Path(str(name)).name
        return str(self._cfg.model_name)

    def _new_aside_folder(self) -> Path:
        folder = next(path for number in count(1) if not (path := self.path / "previous" / f"{number:03d}").exists())
        folder.mkdir(parents=True)
        return folder

    def _move_aside(self, paths: list[Path], what: str) -> Path:
        aside = self._new_aside_folder()
        # States first, newest first: a kill in the middle must not leave a later state over a half-emptied folder.
        states = sorted((path for path in paths if path.suffix == STATE), reverse=True)
        for path in dict.fromkeys([*states, *paths]):
            target = aside / path.relative_to(self.path)
            target.parent.mkdir(exist_ok=True)
            self._moved[path.parent.resolve() / path.name] = target
            shutil.move(path, target)
        for parent in {path.parent for path in paths} - {self.path}:
            if not any(parent.iterdir()) and not parent.is_symlink():
                parent.rmdir()
        log.info("Moved %s to %s.", what, aside)
        return aside

    def _write_history(self, rows: Iterable[Mapping[str, Any]]) -> None:
        with atomic_write(self.work / _HISTORY, "w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def network_in_words(model: Mapping[str, Any]) -> str:
    parts = [model.get("framework"), *((model.get(part) or {}).get("name") for part in ("backbone", "head"))]
    return " · ".join(filter(None, parts))


def read_history(folder: Path) -> list[dict[str, Any]]:
    """The rows of metrics.jsonl. A line that is not one is passed over."""
    rows = []
    with suppress(FileNotFoundError):
        for line in (folder / _HISTORY).read_bytes().splitlines():
            with suppress(ValueError):
                rows.append(json.loads(line))
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("epoch"), int)]
