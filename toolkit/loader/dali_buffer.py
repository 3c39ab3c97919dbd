"""A batch that DALI fills. What it cannot show as a player would, the usual decoder makes from the same plan."""

from functools import lru_cache

import av
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.buffer import BatchBuffer
from toolkit.loader.dali_graphs import Graphs, Request
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.demuxer import ANY_METADATA
from toolkit.loader.media.images import EncodedImage
from toolkit.loader.media.source import FrameFolderSource, FrameSource, ImageSource, VideoSource
from toolkit.loader.order import Step

_VIDEOS_REMEMBERED = 1 << 18


class DaliBuffer(BatchBuffer):
    """Workers plan and read a row each, and the one that finishes last hands the whole batch to DALI."""

    def __init__(self, graphs: Graphs, dataset: Dataset, step: Step) -> None:
        super().__init__(dataset, step)
        self._graphs = graphs
        self._requests: dict[int, Request] = {}
        self._unplanned = len(self.indices)

    def fill(self, row: int) -> None:
        if request := self._request(self.indices[row]):
            self._requests[row] = request
        else:
            super().fill(row)
            if row not in self._failures:
                self._graphs.note_fallback(self.dataset.path(self.indices[row]))
        with self._lock:
            self._unplanned -= 1
            last = self._unplanned == 0
        if last:
            for video in (True, False):
                self._render(sorted(row for row, request in self._requests.items() if request.video == video))

    def _render(self, rows: list[int]) -> None:
        try:
            clips = self._graphs.render([self._requests[row] for row in rows]) if rows else []
        except RuntimeError as error:
            # DALI does not say which file it failed on. The usual decoder does.
            self._graphs.note_fallback(f"a batch ({str(error).strip()[:300]})")
            for row in rows:
                super().fill(row)
        else:
            for row, clip in zip(rows, clips, strict=True):
                self.put(row, clip[None])

    def _request(self, index: int) -> Request | None:
        dataset = self.dataset
        try:
            with dataset.naming(index), dataset.open(index) as source:
                views = dataset.pipeline.plan(source, dataset.rng(index, self.step.epoch), self.step.shape)
                files = self._files(index, source, views[0].frames) if len(views) == 1 else None
        except DataError:
            return None
        return Request(files, isinstance(source, VideoSource), views[0], source.size) if files else None

    def _files(self, index: int, source: FrameSource, frames: tuple[int, ...]) -> list[np.ndarray] | None:
        if isinstance(source, VideoSource):
            plain = source.reader is not None and not (source.damage or source.reader.is_retouched)
            suits = plain and _plain_codec(source.path, source.size, len(source)) in self._graphs.codecs
            return [_read(source.path)] if suits else None
        if isinstance(source, FrameFolderSource):
            images = [_read(source.file(frame)) for frame in frames]
        elif isinstance(source, ImageSource):
            content = self.dataset.samples.load(index)
            image = np.frombuffer(content, np.uint8) if isinstance(content, bytes) else _read(source.path)
            images = [image] * len(frames)
        else:
            return None
        return images if all(EncodedImage(source.path, image.tobytes()).is_plain for image in images) else None


def _read(path: str) -> np.ndarray:
    try:
        return np.fromfile(path, np.uint8)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from error


@lru_cache(maxsize=_VIDEOS_REMEMBERED)
def _plain_codec(path: str, size: tuple[int, int], frames: int) -> str | None:
    """The codec of a video that is shown as it is stored: not turned, stretched, or cut by an edit list."""
    try:
        with av.open(path, **ANY_METADATA) as container:
            stream = container.streams.video[0]
            first = next(container.decode(stream))
            plain = not first.rotation and (first.width, first.height) == size and stream.frames in (0, frames)
            return stream.codec_context.codec.canonical_name if plain and len(container.streams.video) == 1 else None
    except (av.FFmpegError, StopIteration):
        return None
