"""The work on one upload, done in a worker thread."""

import itertools
import math
import shutil
import tempfile
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from starlette.exceptions import HTTPException

from toolkit.errors import DataError, ReelkitError
from toolkit.inference.predictor import Predictor
from toolkit.inference.windows import duration_of, windows_of
from toolkit.loader.media.images import is_still_image
from toolkit.loader.media.source import ImageSource
from toolkit.loader.media.video import VideoReader
from toolkit.serving.limits import Limits
from toolkit.serving.previews import image_preview, video_previews

_MOST_CHOSEN_WINDOWS = 12


@dataclass(frozen=True)
class Job:
    predictor: Predictor
    limits: Limits
    name: str
    """The client's name for the file. It is only ever shown, never used as a path."""
    topk: int
    timeline: bool
    window: float | None
    stride: float | None
    frames: int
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
        if is_still_image(path):
            image = ImageSource(path)
            self._check_size(image.size)
            frames = {"frames": [image_preview(image)]} if self.frames else {}
            return {"top": self.predictor.predict(image, self.topk), **frames}
        with VideoReader(path, confined=True, on_progress=self._stop_if_unwanted) as video:
            duration = duration_of(video.times, video.fps)
            self._check_size(video.size)
            self._check(duration, self.limits.video_seconds, "seconds", "Cut it.")
            self._check(len(video), self.limits.frames, "frames", "Cut it.")
            window = self.window or (math.ceil(duration / _MOST_CHOSEN_WINDOWS) if self.timeline else None)
            windows = {"windows": self._windows(video, window)} if window else {}
            frames = {"frames": video_previews(video, self.frames)} if self.frames else {}
            return {"top": self.predictor.predict(video, self.topk), **windows, **frames}

    def _windows(self, video: VideoReader, window: float) -> list[dict[str, Any]]:
        if self.stride and window / self.stride > self.limits.overlap:  # Each open window holds its own frames.
            raise HTTPException(422, f"The window may be at most {self.limits.overlap} strides. Use a longer stride.")
        planned = windows_of(video.times, video.fps, window, self.stride)
        if next(itertools.islice(planned, self.limits.windows, None), None):
            raise HTTPException(422, f"That makes over {self.limits.windows} windows. Use a longer window or stride.")
        results = []
        for result in self.predictor.timeline(video, window, self.stride, self.topk):
            self._stop_if_unwanted()
            results.append({"path": self.name, **result})
        return results

    def _check_size(self, size: tuple[int, int]) -> None:
        self._check(size[0] * size[1] / 1e6, self.limits.megapixels, "megapixels a frame", "Scale it down.")

    def _check(self, amount: float, limit: float, unit: str, remedy: str) -> None:
        if amount > limit:
            raise HTTPException(413, f"{self.name} has {amount:g} {unit}, and the limit is {limit:g}. {remedy}")

    def _stop_if_unwanted(self) -> None:
        """A thread cannot be stopped from outside, so the job itself gives up once nobody waits for it."""
        if self.unwanted.is_set():
            raise CancelledError
