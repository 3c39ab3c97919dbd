"""A trained model or an export, ready to classify."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.node import Config, plain
from toolkit.config.overrides import apply_overrides
from toolkit.config.resolve import drop_copies, get_config, resolve
from toolkit.errors import ConfigError, DataError, WeightsError
from toolkit.inference.engine import EagerEngine, Engine, ExportEngine
from toolkit.inference.evaluate import mean_probabilities
from toolkit.inference.windows import Excerpt, Window, check_window, video_excerpts, windows_of
from toolkit.loader.dataset import is_video
from toolkit.loader.media.source import ArraySource, FrameSource
from toolkit.loader.media.video import VideoReader
from toolkit.runs.description import weights_config
from toolkit.runs.exports import is_export

Location = str | os.PathLike[str]
Input = Location | np.ndarray | Sequence[np.ndarray] | FrameSource | VideoReader

_VIEWS_AT_ONCE = 4


class Predictor:
    """Classifies as --test does. Threads may share one.

    `weights` is a .pdparams file or an export folder. `config` is needed only for weights that carry none. An input is
    the path of a video, an image or a frame folder, an open VideoReader, or uint8 RGB frames.
    """

    def __init__(
        self,
        weights: Location,
        config: Location | Config | None = None,
        overrides: Iterable[str] | None = None,
        trust_imports: bool = False,
    ) -> None:
        cfg = None if config is None else _given_config(config, overrides)
        self._engine: Engine
        if is_export(weights):
            self._engine = ExportEngine(Path(weights), cfg, overrides, trust_imports)
        else:
            self._engine = EagerEngine(cfg or weights_config(weights, overrides, trust_imports), weights)
        self._preprocessing = self._engine.preprocessing
        self._lock = threading.Lock()
        self.name, self.class_names = self._engine.name, self._engine.class_names
        self.takes_images = self._preprocessing.pipeline.frames == 1

    def predict(self, source: Input, topk: int = 5) -> list[dict[str, Any]]:
        """The `topk` likeliest classes, best first, each as `{"id", "name", "score"}`."""
        if topk < 1:
            raise ConfigError(f"topk is {topk}; ask for at least 1 class.")
        probabilities = self.probabilities(source)
        best = np.argsort(-probabilities, kind="stable")[:topk].tolist()
        return [{"id": id, "name": self.class_names[id], "score": round(float(probabilities[id]), 6)} for id in best]

    def probabilities(self, source: Input) -> np.ndarray:
        """The probability of every class, by id."""
        scores = self._for_each_view(self._engine.scores, source)
        return np.asarray(mean_probabilities(scores, 1, self._engine.scores_are_probabilities)[0])

    def embed(self, source: Input) -> np.ndarray:
        """The float32 vector that the classifier is given, averaged over the views."""
        return np.asarray(self._for_each_view(self._engine.features, source).mean(axis=0))

    def timeline(
        self, source: Input, window: float, stride: float | None = None, topk: int = 5
    ) -> Iterator[dict[str, Any]]:
        """`{"start", "end", "top"}` for `window` seconds every `stride`, each as soon as it is decoded."""
        check_window(window, stride)
        for span, excerpt in self._excerpts(source, window, stride):
            yield {"start": span.start, "end": span.end, "top": self.predict(excerpt, topk)}

    def _excerpts(self, source: Input, window: float, stride: float | None) -> Iterator[tuple[Window, FrameSource]]:
        if isinstance(source, VideoReader):
            windows = windows_of(source.times, source.fps, window, stride)
            yield from video_excerpts(source, windows, self._preprocessing.frames_read)
        elif isinstance(source, str | os.PathLike) and is_video(source):
            with VideoReader(source) as video:
                yield from self._excerpts(video, window, stride)
        else:
            with self._open(source) as whole:
                for span in windows_of(np.arange(len(whole)) / whole.fps, whole.fps, window, stride):
                    yield span, Excerpt(whole, span.frames, whole.read)

    def _for_each_view(self, function: Callable[[np.ndarray], np.ndarray], source: Input) -> np.ndarray:
        with self._open(source) as opened:
            views = self._preprocessing.views(opened)
        with self._lock:
            starts = range(0, len(views), _VIEWS_AT_ONCE)
            rows = np.concatenate([function(views[start : start + _VIEWS_AT_ONCE]) for start in starts])
        if not np.isfinite(rows).all():
            raise WeightsError(
                f"The model's output for {opened.path} is NaN or infinite. Check that the weights' run did not diverge."
            )
        return rows

    def _open(self, source: Any) -> AbstractContextManager[FrameSource]:
        """What the caller has opened, the caller closes."""
        if isinstance(source, str | os.PathLike):
            return self._preprocessing.open(source)
        if isinstance(source, VideoReader):
            return Excerpt(source, range(len(source)), lambda numbers: source.read_scaled(numbers, source.size))
        if isinstance(source, np.ndarray | list | tuple):
            return ArraySource(source)
        if FrameSource in type(source).__mro__:
            return nullcontext(source)
        raise DataError(f"Cannot classify a {type(source).__name__}. Give a path, or uint8 RGB frames as an array.")


def _given_config(config: Location | Config, overrides: Iterable[str] | None) -> Config:
    if not isinstance(config, dict):
        return get_config(config, overrides)
    own = Config(plain(config))
    drop_copies(own)
    apply_overrides(own, overrides)
    return resolve(own)
