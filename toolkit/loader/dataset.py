"""A split of the data: labelled samples, and the pipeline that makes clips of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from toolkit.errors import DataError, ReelkitError
from toolkit.loader.media.cache import FrameCache
from toolkit.loader.media.excerpt import between
from toolkit.loader.media.kinds import needs_ffmpeg
from toolkit.loader.media.source import FrameSource, ImageSource, VideoSource, open_source
from toolkit.loader.media.video import VideoReader
from toolkit.loader.pipeline.build import Pipeline, evaluation_rng
from toolkit.loader.pipeline.inputs import Clip, ClipShape
from toolkit.loader.seeds import Purpose, generator
from toolkit.loader.sources.samples import Samples

UNLABELLED = -1


class SampleError(Exception):
    """Code failed on a sample. Unlike an unreadable file, that is never skipped."""


@dataclass(eq=False)
class Dataset:
    samples: Samples
    pipeline: Pipeline
    seed: int = 0
    test_mode: bool = False
    views: tuple[int, int] | None = None
    cache: FrameCache | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        """The normalised inputs in the config's layout, then the label."""
        index = range(len(self))[index]
        clip = self.clip(index)
        label = self.labels[index].astype(np.float32) if self.samples.multi_label else self.labels[[index]]
        return (*clip.inputs.item(clip.pixels), *([label] if self.labelled else []))

    @property
    def labels(self) -> np.ndarray:
        return self.samples.labels

    @property
    def labelled(self) -> bool:
        """Only a test set may come without labels. Every sample's is then UNLABELLED."""
        return bool(np.all(self.labels[:1] != UNLABELLED))

    @property
    def class_names(self) -> list[str] | None:
        return self.samples.class_names

    def path(self, index: int) -> str:
        return self.samples.path(index)

    def label(self, index: int) -> int | None:
        """The class id that a user's op is shown. Several labels are not shown."""
        return None if self.samples.multi_label else int(self.labels[index])

    def take(self, indices: np.ndarray) -> "Dataset":
        return replace(self, samples=self.samples.take(indices))

    def open(self, index: int, verify: bool = False) -> FrameSource:
        """The sample's own frames, never the cached ones. `verify` decodes all of a video to find damage."""
        return self._source(index, None, verify)

    def rng(self, index: int, epoch: int) -> np.random.Generator:
        return evaluation_rng(self.seed) if self.test_mode else generator(self.seed, Purpose.SAMPLE, epoch, index)

    def clip(self, index: int, epoch: int = 0, shape: ClipShape | None = None) -> Clip:
        with self.naming(index), self._source(index, self.cache) as source:
            rng, label = self.rng(index, epoch), self.label(index)
            return self.pipeline.run(source, rng, shape=shape, exact=self.test_mode, views=self.views, label=label)

    @contextmanager
    def naming(self, index: int) -> Iterator[None]:
        """Put the sample's path into whatever goes wrong with it."""
        try:
            yield
        except ReelkitError as error:
            if self.path(index) in str(error):
                raise
            raise type(error)(f"{self.path(index)}: {error}") from error
        except Exception as error:
            raise SampleError(f"{self.path(index)}: {type(error).__name__}: {error}") from error

    def _source(self, index: int, cache: FrameCache | None, verify: bool = False) -> FrameSource:
        if time_range := self.samples.time_range(index):
            return between(self._whole(index, None, verify), *time_range)  # The cache keeps no frame times.
        return self._whole(index, cache, verify)

    def _whole(self, index: int, cache: FrameCache | None, verify: bool) -> FrameSource:
        try:
            content = self.samples.load(index)
        except OSError as error:
            raise DataError(f"{self.path(index)}: {error}") from error
        if isinstance(content, np.ndarray | dict):
            return self.pipeline.source_of(content)
        if isinstance(content, bytes):
            return ImageSource(content, self.path(index))
        if not isinstance(content, str | os.PathLike):
            return content
        if verify and needs_ffmpeg(content):
            return VideoSource(VideoReader(content, verify=True))
        return open_source(content, cache=cache)
