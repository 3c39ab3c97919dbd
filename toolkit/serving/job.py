"""The work on one upload, done in a worker thread."""

import itertools
import math
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from starlette.exceptions import HTTPException

from toolkit.errors import DataError, ReelkitError
from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import duration_of, windows_of
from toolkit.loader.media.kinds import kind_of
from toolkit.loader.media.source import FrameSource, open_source
from toolkit.serving.limits import Limits
from toolkit.serving.previews import previews
from toolkit.serving.question import Question

_MOST_CHOSEN_WINDOWS = 12


@dataclass(frozen=True)
class Job:
    predictor: Predictor
    limits: Limits
    name: str
    """The client's name for the file. It is only ever shown, never used as a path."""
    question: Question
    unwanted: threading.Event = field(default_factory=threading.Event)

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
            answer, asked = {}, self.question
            if kind_of(path) != "image":
                duration = duration_of(source.times, source.fps)
                self._check(duration, self.limits.video_seconds, "seconds", "Cut it.")
                self._check(len(source), self.limits.frames, "frames", "Cut it.")
                if window := asked.window or (asked.timeline and math.ceil(duration / _MOST_CHOSEN_WINDOWS)):
                    answer["windows"] = self._windows(source, window, asked.stride)
            if asked.frames:
                answer["frames"] = list(self._while_wanted(previews(source, asked.frames)))
            return self.predictor.answer(source, asked.topk) | answer

    def _windows(self, video: FrameSource, window: float, stride: float | None) -> list[dict[str, Any]]:
        if stride and window / stride > self.limits.overlap:  # Each open window holds its own frames.
            raise HTTPException(422, f"The window may be at most {self.limits.overlap} strides. Use a longer stride.")
        planned = windows_of(video.times, video.fps, window, stride)
        if next(itertools.islice(planned, self.limits.windows, None), None):
            raise HTTPException(422, f"That makes over {self.limits.windows} windows. Use a longer window or stride.")
        timeline = self.predictor.timeline(video, window, stride, self.question.topk)
        return [{"path": self.name, **result} for result in self._while_wanted(timeline)]

    def _check(self, amount: float, limit: float, unit: str, remedy: str) -> None:
        if amount > limit:
            raise HTTPException(413, f"{self.name} has {amount:g} {unit}, and the limit is {limit:g}. {remedy}")

    def _while_wanted(self, results: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for result in results:
            self._stop_if_unwanted()
            yield result

    def _stop_if_unwanted(self) -> None:
        """A thread cannot be stopped from outside, so the job itself gives up once nobody waits for it."""
        if self.unwanted.is_set():
            raise CancelledError
