"""A trained model or an export, ready to classify."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from toolkit.config.alarm_keys import alarm_keys
from toolkit.config.node import Config
from toolkit.inference.answers import answer_of
from toolkit.inference.camera import Status, watching
from toolkit.inference.engine import open_engine
from toolkit.inference.event_rules import Rule
from toolkit.inference.events import Event, Scored, clock_of, with_events
from toolkit.inference.familiarity import Judge
from toolkit.inference.opening import Input, Recording, RecordStream, as_source, as_stream, only_flows
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.stored_config import model_config
from toolkit.inference.text_classes import Classes, with_classes
from toolkit.inference.watcher import Watcher
from toolkit.inference.windows import check_window, excerpts, windows_of
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import FrameStream
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.runs.calibration import Calibration, EventSettings
from toolkit.runs.description import Location

_LONG = 3  # Times the training clips' length.
_USUAL_CLIP = 10.0  # Of Kinetics, on which most weights from elsewhere were trained.


class Predictor:
    """Classifies as --test does. Threads may share one.

    A source is the path of a video, an image or a frame folder, an open VideoReader, a PIL image or a list
    of them, or uint8 RGB frames in an array, a list or an iterator. `fps` gives the rate of frames that have none.

    Args:
        weights: A .pdparams file, an export, or a Hugging Face model's name or folder.
        config: Needed only for weights that carry none: a path, a bundled name, or what `get_config` returned.
        overrides: Changes to the config, written as after `-o`.
        trust_imports: Whether to run the Python files that the stored config names.
        threshold: The probability that a class must reach, in place of the stored thresholds.
        classes: Texts to classify by, or a mapping from names to texts. `weights` then defaults to X-CLIP, for videos.

    Example:
        >>> Predictor("output/my_clips/my_clips_best.pdparams").predict("new.mp4", topk=1)
        [{'id': 2, 'name': 'wave', 'score': 0.93}]
    """

    def __init__(
        self,
        weights: Location | None = None,
        config: Location | Config | None = None,
        overrides: Iterable[str] | None = None,
        trust_imports: bool = False,
        threshold: float | None = None,
        *,
        classes: Classes | None = None,
    ) -> None:
        weights, overrides = with_classes(weights, config, overrides, classes)
        if threshold is not None:
            overrides = [*overrides, f"ALARMS.threshold={threshold:f}"]
        cfg = model_config(weights, config, overrides, trust_imports)
        self._preprocessing, self._engine = Preprocessing(cfg), open_engine(weights, cfg)
        self._watcher = Watcher(self._preprocessing, self._engine, threading.Lock(), alarm_keys(cfg).threshold)
        self.target = self._engine.target
        self.name, self.class_names = cfg.model_name, self._engine.target.class_names
        self.takes_images = self._preprocessing.pipeline.frames == 1
        self.reads = self._preprocessing.pipeline.reads
        record = self.calibration.familiarity
        self._judge = Judge(record) if record and not self.reads else None

    @property
    def calibration(self) -> Calibration:
        return self._engine.calibration

    @property
    def window(self) -> float | None:
        """The seconds that the model is used to seeing at once, if it records them."""
        return self._watcher.window

    def default_window(self) -> float:
        """`window`, or a fallback with a warning."""
        return self._watcher.default_window

    def is_long(self, seconds: float) -> bool:
        """Whether a video is so much longer than the training clips that one answer for all of it would mislead."""
        return not self.takes_images and seconds > _LONG * (self.window or _USUAL_CLIP)

    def event_settings(self, window: float | None = None, stride: float | None = None) -> EventSettings:
        return self._watcher.settings(window, stride)

    def predict(self, source: Input, topk: int = 5, *, fps: float | None = None) -> list[dict[str, Any]]:
        """The `topk` likeliest classes, best first, each as `{"id", "name", "score"}`."""
        top: list[dict[str, Any]] = answer_of(self.target, self.probabilities(source, fps=fps), topk)["top"]
        return top

    def answer(self, source: Input, topk: int = 5, *, fps: float | None = None) -> dict[str, Any]:
        """`{"top"}`, with `unfamiliar` if the model can tell whether the source is unlike its training data.

        A model with thresholds adds `labels`: the names of the classes that reach theirs.
        """
        if self._judge is None:
            return answer_of(self.target, self.probabilities(source, fps=fps), topk)
        with self.open(source, fps) as opened:
            probabilities, unfamiliar = self._judge.beside(self.probabilities, opened, self.takes_images)
        return answer_of(self.target, probabilities, topk, unfamiliar)

    def probabilities(self, source: Input, *, fps: float | None = None) -> np.ndarray:
        """The probability of every class, by id."""
        return self._run(self._engine.probabilities, source, fps)

    def embed(self, source: Input, *, fps: float | None = None) -> np.ndarray:
        """The float32 vector that the classifier is given, averaged over the views."""
        return self._run(self._engine.features, source, fps)

    def timeline(
        self,
        source: Recording,
        window: float | None = None,
        stride: float | None = None,
        topk: int = 5,
        *,
        fps: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """`start`, `end` and the `answer` for `window` seconds every `stride`, each as soon as it is decoded.

        The window defaults to the model's own, and the stride to the window. `source` and `fps` are as for `events`.
        """
        check_window(window, stride)
        window = window or self.default_window()
        if self._watcher.moments or only_flows(source):
            for scored in self._scores(source, fps, window, stride or window):
                answer = answer_of(self.target, scored.probabilities, topk, scored.unfamiliar)
                yield {"start": scored.start, "end": scored.end, **answer, **clock_of(scored.clock)}
            return
        with as_source(source, fps, self._preprocessing) as whole:
            windows = windows_of(whole.times, whole.fps, window, stride)
            for span, excerpt in excerpts(whole, windows, self._preprocessing.frames_read):
                yield {"start": span.start, "end": span.end, **self.answer(excerpt, topk)}

    def events(
        self,
        source: Recording,
        window: float | None = None,
        stride: float | None = None,
        *,
        threshold: float | None = None,
        alarm: Sequence[str] | None = None,
        fps: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """`{"start", "end", "name", "score"}` for each event, as soon as it has ended. A live one also has `clock`.

        Args:
            source: Whatever `predict` takes, a URL, `camera:0`, `-` for standard input, or an iterator of frames.
            window, stride: Seconds, in place of the model's own.
            threshold: The probability that a class must reach, in place of the stored thresholds.
            alarm: The names of the only classes that are events.
            fps: The frame rate of arrays, frame folders and iterators. An iterator needs it; the others default to 30.

        Example:
            >>> for event in Predictor("output/falls/export").events("rtsp://camera/live", alarm=["fall"]):
            ...     print(event["start"], event["name"])
        """
        found = self.watch(source, window, stride, threshold=threshold, alarm=alarm, fps=fps)
        return (each.line() for each in found if isinstance(each, Event) and each.ended)

    def watch(
        self,
        source: Recording,
        window: float | None = None,
        stride: float | None = None,
        *,
        threshold: float | None = None,
        alarm: Sequence[str] | None = None,
        fps: float | None = None,
    ) -> Iterator[Scored | Event | Status]:
        """The pass behind `events`: each window, each event as it begins and as it ends, and the camera's state."""
        rule = self._watcher.rule(self.event_settings(window, stride), threshold, alarm)
        return self._watch(source, fps, rule)

    def _watch(self, source: Recording, fps: float | None, rule: Rule) -> Iterator[Scored | Event | Status]:
        def watch(stream: FrameStream) -> Iterator[Scored | Event]:
            return with_events(self._judged(stream, rule.settings.window, rule.settings.step), rule)

        with as_stream(source, fps, self._preprocessing) as stream:
            yield from (
                watch(stream) if isinstance(stream, RecordStream) else watching(stream, watch, rule.settings.window)
            )

    def _scores(self, source: Recording, fps: float | None, window: float, step: float) -> Iterator[Scored]:
        with as_stream(source, fps, self._preprocessing) as stream:
            yield from self._judged(stream, window, step)

    def _judged(self, stream: FrameStream, window: float, step: float) -> Iterator[Scored]:
        score = partial(self._watcher.scores, window=window, step=step)
        return self._judge.along(score, stream, window) if self._judge else score(stream)

    def _run(
        self, function: Callable[[np.ndarray, Inputs], np.ndarray], source: Input, fps: float | None
    ) -> np.ndarray:
        with self.open(source, fps) as opened:
            return self._watcher.run(function, opened)

    def open(self, source: Input, fps: float | None = None) -> AbstractContextManager[FrameSource]:
        """What the caller has opened, the caller closes."""
        return as_source(source, fps, self._preprocessing)
