"""Scores a stream over time. Predicting, testing and the tuning of events all go through here."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.engine import Engine
from toolkit.inference.event_rules import Rule, lag_of, untuned
from toolkit.inference.events import Scored
from toolkit.inference.keeping_up import frames_kept, windows_kept
from toolkit.inference.opening import RecordStream
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.sliding import HeldFrames, Stretch, frames_of, slide
from toolkit.inference.windows import check_window, windows_of
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import Frame, FrameStream
from toolkit.loader.pipeline.by_moment import MomentOp
from toolkit.loader.pipeline.inputs import Arrays, Inputs
from toolkit.runs.calibration import EventSettings

log = logging.getLogger(__name__)

_FALLBACK_WINDOW, _IMAGE_WINDOW = 2.0, 1.0
# A no-config model of clips describes each window afresh, and should keep up with a camera on one core.
# Its step has one slot for decoding and describing, and as many more as its networks need.
_SLOT_SECONDS, _GFLOPS_A_SLOT = 0.5, 20
_MOST_BYTES_HELD = 2**29
_USUAL_FPS, _MOST_FPS, _MOST_FRAMES_PLANNED = 30, 240, 10_000


@dataclass
class Watcher:
    """The model runs under `lock`. `threshold` is ALARMS.threshold."""

    preprocessing: Preprocessing
    engine: Engine
    lock: AbstractContextManager = field(default_factory=nullcontext)
    threshold: float | None = None

    @property
    def moments(self) -> MomentOp | None:
        return self.preprocessing.pipeline.by_moment

    @property
    def window(self) -> float | None:
        events, clip = self.engine.calibration.events, self.engine.calibration.clip_seconds
        return events.window if events and not (self.moments and clip) else clip

    @cached_property
    def default_window(self) -> float:
        if self.window or self.preprocessing.pipeline.frames == 1:
            return self.window or _IMAGE_WINDOW
        log.warning(
            "The model does not record how long its training clips were, so the window is %g s. "
            "If they were much longer or shorter, give their length with --window.",
            _FALLBACK_WINDOW,
        )
        return _FALLBACK_WINDOW

    def settings(self, window: float | None = None, stride: float | None = None) -> EventSettings:
        """The stored settings with these changes, or the defaults for a model that was trained on clips."""
        check_window(window, stride)
        if (stored := self.engine.calibration.events) is None:
            length, inputs = window or self.default_window, self.preprocessing.pipeline.inputs
            if self.preprocessing.pipeline.reads or not isinstance(inputs, Arrays):
                return untuned(length, stride)
            network_slots = math.ceil(self.preprocessing.pipeline.gflops / _GFLOPS_A_SLOT)
            return untuned(length, stride, (1 + network_slots) * _SLOT_SECONDS)
        step = stride or (window * stored.step / stored.window if window and not self.moments else stored.step)
        length = window or (max(stored.window, step) if self.moments else stored.window)
        return stored.model_copy(update={"window": length, "step": step})

    def rule(self, settings: EventSettings, threshold: float | None = None, alarm: Sequence[str] | None = None) -> Rule:
        """The arguments come before the config's ALARMS."""
        if alarm is not None and not alarm:
            raise ConfigError("alarm names no class. Leave it out to have the events of all classes.")
        target = self.engine.target.adjusted(threshold, [alarm] if isinstance(alarm, str) else alarm)
        return Rule.of(settings, target, self.threshold if threshold is None else threshold, lag_of(self.moments))

    def run(self, function: Callable[[np.ndarray, Inputs], np.ndarray], source: FrameSource) -> np.ndarray:
        """One of the engine's methods, on one clip."""
        clip = self.preprocessing.clip(source)
        with self.lock:
            return _finite(function(clip.pixels[None], clip.inputs)[0], source.path)

    def scores(self, stream: FrameStream, window: float, step: float) -> Iterator[Scored]:
        """Each frame is decoded once, and for a model that works by moments also described once."""
        if isinstance(stream, RecordStream):
            for start, end, frames in windows_of(stream.record.times, stream.fps, window, step):
                yield Scored(start, end, self.run(self.engine.probabilities, stream.excerpt(frames)))
            return
        if op := self.moments:
            for stretch in slide(self._moments(stream, op), window, step, op.step):
                yield _scored(stretch, np.mean([moment.pixels for moment in stretch.frames], axis=0))
            return
        size, rate = self._size_and_rate(stream, window, step)
        stretches = slide(frames_of(stream, size, rate), window, step, 1 / min(rate or math.inf, stream.fps))
        for stretch in windows_kept(stream, stretches):
            held = HeldFrames(stretch.frames, stream.path, stream.size, stream.fps)
            yield _scored(stretch, self.run(self.engine.probabilities, held))

    def _size_and_rate(self, stream: FrameStream, window: float, step: float) -> tuple[tuple[int, int], float | None]:
        """Frames are held no larger than the pipeline makes them, and fewer of them only if memory demands it."""
        count = math.ceil(min(window * _USUAL_FPS, _MOST_FRAMES_PLANNED))
        blanks = [Frame(number / _USUAL_FPS, np.empty(0)) for number in range(count)]
        pipeline, probe = self.preprocessing.pipeline, HeldFrames(blanks, stream.path, stream.size, _USUAL_FPS)
        shrink = 1.0 if pipeline.pixel_ops else max(self.preprocessing.frames_read(probe)[1], 1.0)
        width, height = (max(round(side / shrink), 1) for side in stream.size)
        rate = 2 / min(window, step) if pipeline.frames == 1 else _MOST_BYTES_HELD / (3 * width * height * window)
        return (width, height), rate if rate < _MOST_FPS else None

    def _moments(self, stream: FrameStream, op: MomentOp) -> Iterator[Frame]:
        """Frames that hold a moment's probabilities in place of pixels, so that windows slide over them too."""
        entered: deque[Frame] = deque()

        def noted(frames: Iterable[Frame]) -> Iterator[Frame]:
            for frame in frames:
                entered.append(frame)
                yield frame

        frames = frames_kept(stream, frames_of(stream, op.frame_size(stream.size), op.rate))
        for start, probabilities in self.engine.follow(noted(frames), self.lock):
            own = []
            while entered and entered[0].time < start + op.step - SLACK:
                own.append(entered.popleft())
            clock = _clock_at(start, own[-1]) if own else None
            yield Frame(start, _finite(probabilities, stream.path), clock, any(frame.after_gap for frame in own))


def _scored(stretch: Stretch, probabilities: np.ndarray) -> Scored:
    clock = _clock_at(stretch.start, stretch.frames[-1])
    return Scored(stretch.start, stretch.end, probabilities, clock, stretch.after_gap)


def _clock_at(time: float, near: Frame) -> float | None:
    return None if near.clock is None else near.clock + time - near.time


def _finite(row: np.ndarray, path: str) -> np.ndarray:
    if not np.isfinite(row).all():
        raise WeightsError(
            f"The model's output for {path} is NaN or infinite. Check that the weights' run did not diverge."
        )
    return row
