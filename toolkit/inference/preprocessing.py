"""The test pipeline, run on one input exactly as --test runs it."""

import os
from typing import Any

from toolkit.config.node import Config, plain
from toolkit.errors import ConfigError, ReelkitError
from toolkit.loader.media.source import FrameFolderSource, FrameSource, open_source
from toolkit.loader.pipeline.build import build_pipeline, evaluation_rng, evaluation_views
from toolkit.loader.pipeline.inputs import Clip

_SPLIT_KEYS = ("seed", "format", "suffix", "num_ensemble_views", "num_spatial_crops")


class Preprocessing:
    def __init__(self, cfg: Config) -> None:
        stages = cfg.get("PIPELINE") or {}
        name = next((name for name in ("test", "valid") if stages.get(name)), None)
        if name is None:
            raise ConfigError("PIPELINE.test is missing. It says how a file becomes a clip; add it to the config.")
        split = {"seed": cfg.get("seed"), **((cfg.get("DATASET") or {}).get(name) or {})}
        self.pipeline = build_pipeline(stages[name], where=f"PIPELINE.{name}")
        self._seed, self._views = split["seed"], evaluation_views(split)
        self._frame_pattern = split.get("suffix") if split.get("format") == "FrameDataset" else None
        self.config: dict[str, Any] = {
            "imports": list(cfg.get("imports") or []),
            "DATASET": {"test": {key: split[key] for key in _SPLIT_KEYS if key in split}},
            "PIPELINE": {"test": plain(stages[name])},
        }
        """All that is needed to build this again."""

    def open(self, path: str | os.PathLike[str]) -> FrameSource:
        return FrameFolderSource(path, self._frame_pattern) if os.path.isdir(path) else open_source(path)

    def clip(self, source: FrameSource) -> Clip:
        return self.pipeline.run(source, evaluation_rng(self._seed), views=self._views)

    def frames_read(self, source: FrameSource) -> set[int]:
        """The frames that `clip` reads, as far as that is known without running a user's ops."""
        try:
            views = self.pipeline.plan(source, evaluation_rng(self._seed), views=self._views)
        except ReelkitError:
            return set()  # Either a later op needs the work of a user's op, or `clip` meets the same fault.
        return {number for view in views for number in view.frames}
