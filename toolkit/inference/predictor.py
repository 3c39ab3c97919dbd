"""A trained model or an export, ready to classify."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from PIL.Image import Image

from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataError, WeightsError
from toolkit.inference.engine import open_engine
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.stored_config import model_config
from toolkit.inference.windows import check_window, excerpts, windows_of
from toolkit.loader.media.images import frames_of
from toolkit.loader.media.source import ArraySource, FrameSource, VideoSource
from toolkit.loader.media.video import VideoReader
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.runs.description import Location

Input = Location | np.ndarray | Sequence[np.ndarray] | Image | Sequence[Image] | FrameSource | VideoReader


class Predictor:
    """Classifies as --test does. Threads may share one.

    A source is the path of a video, an image or a frame folder, an open VideoReader, a PIL image or a list
    of them, or uint8 RGB frames.

    Args:
        weights: A .pdparams file, or an export.
        config: Needed only for weights that carry none: a path, a bundled name, or what `get_config` returned.
        overrides: Changes to the config, written as after `-o`.
        trust_imports: Whether to run the Python files that the stored config names.

    Example:
        >>> Predictor("output/my_clips/my_clips_best.pdparams").predict("new.mp4", topk=1)
        [{'id': 2, 'name': 'wave', 'score': 0.93}]
    """

    def __init__(
        self,
        weights: Location,
        config: Location | Config | None = None,
        overrides: Iterable[str] | None = None,
        trust_imports: bool = False,
    ) -> None:
        cfg = model_config(weights, config, overrides, trust_imports)
        self._preprocessing, self._engine = Preprocessing(cfg), open_engine(weights, cfg)
        self._lock = threading.Lock()
        self.name, self.class_names = cfg.model_name, self._engine.target.class_names
        self.calibration = self._engine.calibration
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
        return self._run(self._engine.probabilities, source)

    def embed(self, source: Input) -> np.ndarray:
        """The float32 vector that the classifier is given, averaged over the views."""
        return self._run(self._engine.features, source)

    def timeline(
        self, source: Input, window: float, stride: float | None = None, topk: int = 5
    ) -> Iterator[dict[str, Any]]:
        """`{"start", "end", "top"}` for `window` seconds every `stride`, each as soon as it is decoded."""
        check_window(window, stride)
        with self.open(source) as whole:
            windows = windows_of(whole.times, whole.fps, window, stride)
            for span, excerpt in excerpts(whole, windows, self._preprocessing.frames_read):
                yield {"start": span.start, "end": span.end, "top": self.predict(excerpt, topk)}

    def _run(self, function: Callable[[np.ndarray, Inputs], np.ndarray], source: Input) -> np.ndarray:
        with self.open(source) as opened:
            clip = self._preprocessing.clip(opened)
        with self._lock:
            row: np.ndarray = function(clip.pixels[None], clip.inputs)[0]
        if not np.isfinite(row).all():
            raise WeightsError(
                f"The model's output for {opened.path} is NaN or infinite. Check that the weights' run did not diverge."
            )
        return row

    def open(self, source: Any) -> AbstractContextManager[FrameSource]:
        """What the caller has opened, the caller closes."""
        if isinstance(source, str | os.PathLike):
            return self._preprocessing.open(source)
        if isinstance(source, VideoReader):
            return nullcontext(VideoSource(source))
        images = source if isinstance(source, list | tuple) else [source]
        if all(isinstance(image, Image) for image in images):
            return ArraySource(frames_of(images))
        if isinstance(source, np.ndarray | list | tuple):
            return ArraySource(source)
        if FrameSource in type(source).__mro__:
            return nullcontext(source)
        raise DataError(f"Cannot classify a {type(source).__name__}. Give a path, a PIL image, or uint8 RGB frames.")
