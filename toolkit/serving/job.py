"""The work on one upload, done in a worker thread."""

import itertools
import math
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

from starlette.exceptions import HTTPException

from toolkit.errors import DataError, ReelkitError
from toolkit.inference.long_video import caution_of, summary_of
from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import duration_of, windows_of
from toolkit.loader.media.kinds import kind_of
from toolkit.loader.media.source import FrameSource, open_source
from toolkit.serving.limits import Limits
from toolkit.serving.previews import previews
from toolkit.serving.question import Question

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    predictor: Predictor
    limits: Limits
    name: str
    """The client's name for the file. It is only ever shown, never used as a path."""
    question: Question
    unwanted: threading.Event = field(default_factory=threading.Event)
    received: float = field(default_factory=time.monotonic)

    def run(self, upload: IO[bytes]) -> dict[str, Any]:
        # The decoder seeks and reopens, so it needs a named file. Alone in its folder, that has no neighbours to name.
        with tempfile.TemporaryDirectory(prefix="reelkit-") as scratch:
            path = Path(scratch, "upload")
            with open(path, "wb") as file:
                shutil.copyfileobj(upload, file)
            try:
                return {"path": self.name, **self._classify(str(path))}
            except ReelkitError as error:
                status = 422 if isinstance(error, DataError) else 500
                raise HTTPException(status, str(error).replace(str(path), self.name)) from None

    def _classify(self, path: str) -> dict[str, Any]:
        with open_source(path, confined=True, on_progress=self._stop_if_unwanted) as source:
            self._check(math.prod(source.size) / 1e6, self.limits.megapixels, "megapixels a frame", "Scale it down.")
            answer, asked = dict[str, Any](), self.question
            if kind_of(path) != "image":
                duration = duration_of(source.times, source.fps)
                self._check(duration, self.limits.video_seconds, "seconds", "Cut it.")
                self._check(len(source), self.limits.frames, "frames", "Cut it.")
                answer = self._over_time(source, duration)
            if asked.frames:
                answer["frames"] = list(self._while_wanted(previews(source, asked.frames)))
            return self.predictor.answer(source, asked.topk) | answer

    def _over_time(self, video: FrameSource, seconds: float) -> dict[str, Any]:
        answer: dict[str, Any] = {}
        asked, is_long = self.question, self.predictor.is_long(seconds)
        cautions = [caution_of(self.predictor, seconds)] if is_long else []
        if asked.window or asked.timeline:
            window = asked.window or self.predictor.default_window()
            stride = self._stride(video, window, asked.stride or window, bool(asked.window or asked.stride), cautions)
            timeline = self.predictor.timeline(video, window, stride, asked.topk)
            answer["windows"] = [{"path": self.name, **result} for result in self._while_wanted(timeline)]
        if asked.events or is_long:
            settings = self.predictor.event_settings(asked.window, asked.stride)
            stride = self._stride(video, settings.window, settings.step, bool(asked.stride), cautions)
            # Events that nobody asked for must not cost the client its answer.
            deadline = math.inf if asked.events else self.received + self.limits.work_seconds / 2
            found = self._while_wanted(self.predictor.watch(video, asked.window, stride))
            summary = summary_of(itertools.takewhile(lambda _: time.monotonic() < deadline, found), seconds)
            if time.monotonic() >= deadline:
                cautions.append("There was no time to find them. Ask for events=true, or send a shorter video.")
            else:
                answer |= summary
        return answer | ({"caution": " ".join(dict.fromkeys(cautions))} if cautions else {})

    def _stride(self, video: FrameSource, window: float, stride: float, chosen: bool, cautions: list[str]) -> float:
        """A stride that the client has `chosen` is refused if it passes a limit. Another is widened to fit."""
        most, overlap = self.limits.windows, self.limits.overlap
        too_many = next(itertools.islice(windows_of(video.times, video.fps, window, stride), most, None), None)
        if chosen and window / stride > overlap:  # Each open window holds its own frames.
            raise HTTPException(422, f"The window may be at most {overlap} strides. Use a longer stride.")
        if chosen and too_many:
            raise HTTPException(422, f"That makes over {most} windows. Use a longer window or stride.")
        if too_many and (stride := duration_of(video.times, video.fps) / most) > window:
            cautions.append(f"To stay within {most} windows, only {window:.3g} s of every {stride:.3g} s were seen.")
        return stride

    def _check(self, amount: float, limit: float, unit: str, remedy: str) -> None:
        if amount > limit:
            raise HTTPException(413, f"{self.name} has {amount:g} {unit}, and the limit is {limit:g}. {remedy}")

    def _while_wanted(self, results: Iterable[T]) -> Iterator[T]:
        for result in results:
            self._stop_if_unwanted()
            yield result

    def _stop_if_unwanted(self) -> None:
        """A thread cannot be stopped from outside, so the job itself gives up once nobody waits for it."""
        if self.unwanted.is_set():
            raise CancelledError
