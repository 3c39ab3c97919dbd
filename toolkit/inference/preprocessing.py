"""The test pipeline, run on one input exactly as --test runs it."""

import os
from dataclasses import dataclass
from typing import Any, NoReturn

from toolkit.config.data_keys import VIEW_KEYS
from toolkit.config.node import Config, plain
from toolkit.errors import ConfigError, ReelkitError
from toolkit.loader.media.excerpt import Excerpt
from toolkit.loader.media.source import FrameFolderSource, FrameSource, open_source
from toolkit.loader.pipeline.build import build_pipeline, evaluation_rng, evaluation_views
from toolkit.loader.pipeline.inputs import Clip
from toolkit.loader.pipeline.render import least_shrink

_SPLIT_KEYS = ("seed", "format", "suffix", *VIEW_KEYS)


class Preprocessing:
    def __init__(self, cfg: Config) -> None:
        stages = cfg.get("PIPELINE") or {}
        name = next((name for name in ("test", "valid") if stages.get(name)), None)
        if name is None:
            raise ConfigError("PIPELINE.test is missing. It says how a file becomes a clip; add it to the config.")
        split = {"seed": cfg.get("seed"), **((cfg.get("DATASET") or {}).get(name) or {})}
        self.pipeline = build_pipeline(stages[name], where=f"PIPELINE.{name}")
        self.seed, self.views = split["seed"], evaluation_views(split)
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
        return self.pipeline.run(source, evaluation_rng(self.seed), views=self.views)

    def frames_read(self, source: FrameSource) -> tuple[set[int], float]:
        """The frames that `clip` reads and the shrink it asks for, as far as is known without reading any."""
        probe = Excerpt(source, range(len(source)), _interrupt)
        try:
            views = self.pipeline.plan(probe, evaluation_rng(self.seed), views=self.views)
        except _Read as read:
            return read.numbers, read.shrink
        except ReelkitError:
            return set(), 1.0  # Either a later op needs the work of a user's op, or `clip` meets the same fault.
        numbers = {number for view in views for number in view.frames}
        return numbers, source.worthwhile_shrink(least_shrink(views), exact=True)


@dataclass
class _Read(Exception):
    """An op has asked for pixels in the middle of a plan."""

    numbers: set[int]
    shrink: float


def _interrupt(numbers: list[int], shrink: float) -> NoReturn:
    raise _Read(set(numbers), shrink)
