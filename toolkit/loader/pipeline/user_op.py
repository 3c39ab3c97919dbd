"""Run an op that was written for PaddleVideo: a callable that edits a `results` dict."""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from toolkit.errors import ConfigError, ReelkitError
from toolkit.loader.media.source import ArraySource, FrameSource
from toolkit.loader.pipeline.draft import Draft, Stretch
from toolkit.loader.pipeline.handover import from_imgs, to_imgs
from toolkit.loader.pipeline.op import Op, Outline
from toolkit.loader.pipeline.skeletons import SKELETON

Results = dict[str, Any]


@runtime_checkable
class ResultsOp(Protocol):
    """What a user's class under `PIPELINES` must offer. The built-in ones derive from `Op` instead."""

    def __call__(self, results: Results, /) -> Results:
        """Edit `results["imgs"]`, or as a sampler set that or `results["frame_inds"]`, and return `results`."""


# Workers may be threads, and they all share the global generators.
_GLOBAL_GENERATORS = threading.RLock()


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    with _GLOBAL_GENERATORS:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _called(name: str, function: ResultsOp, results: Results) -> Results:
    try:
        results = function(results)
    except ReelkitError:
        raise
    except Exception as error:
        raise ConfigError(f"{name} raised {type(error).__name__}: {error}") from error
    if not isinstance(results, dict):
        raise ConfigError(f"{name} must return its results dict, and returned {type(results).__name__}.")
    return results


class _Decoded(np.ndarray):
    """An array that also answers as decord's do."""

    def asnumpy(self) -> np.ndarray:
        return np.asarray(self)


@dataclass
class _LazyFrames:
    """`results["frames"]` for a user's sampler: it decodes only what is asked for."""

    source: FrameSource
    stretch: Stretch

    def __len__(self) -> int:
        return self.stretch.count

    def __getitem__(self, index: int | slice) -> np.ndarray:
        return self.get_batch(range(len(self))[index]) if isinstance(index, slice) else self.get_batch([index])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def get_batch(self, indices: Sequence[int]) -> np.ndarray:
        numbers = range(self.stretch.first, self.stretch.first + len(self))
        return np.stack(self.source.read([numbers[int(index)] for index in indices])).view(_Decoded)


@dataclass
class UserOp(Op):
    """Renders the clip, hands it to a run of users' ops in PaddleVideo's type, and goes on from what comes back.

    Ops that stand before any frames are chosen get `frames` and `frames_len` instead, and may choose them.
    """

    functions: list[tuple[str, ResultsOp]]
    before_sampling: bool

    @property
    def name(self) -> str:
        return " + ".join(name for name, _ in self.functions)

    def describe(self) -> str:
        return f"{self.name} (your own)"

    def outline(self, outline: Outline) -> None:
        self._point = copy(outline)
        if not self.before_sampling:
            # The op may count in the source's own pixels.
            outline.source_share = None
        outline.size = outline.short_side = None

    def apply(self, draft: Draft) -> None:
        try:
            if self._point.example:
                self._edit_skeleton(draft)
            elif self.before_sampling and not draft.views:
                self._choose_frames(draft)
            else:
                self._edit_frames(draft)
        except (ValueError, TypeError) as error:
            raise ConfigError(str(error)) from error

    def _edit_skeleton(self, draft: Draft) -> None:
        if SKELETON not in draft.arrays:
            raise ValueError("your own op can edit pictures or a graph network's skeleton, and not poses or features.")
        draft.arrays[SKELETON] = np.asarray(self._call(draft, data=draft.arrays[SKELETON][0]).get("data"), float)[None]

    def _choose_frames(self, draft: Draft) -> None:
        offered = _LazyFrames(draft.source, draft.stretch)
        results = self._call(draft, frames=offered)
        if results.get("frames", offered) is not offered:
            draft.source = ArraySource(np.asarray(results["frames"]), draft.source.fps)
            draft.stretch = Stretch(0, len(draft.source))
        if 0 < (count := int(results.get("frames_len", 0))) < draft.stretch.count:
            draft.stretch = Stretch(draft.stretch.first, count)
        if "imgs" in results:
            draft.adopt(self._taken_back(draft, results["imgs"])[None])
        elif "frame_inds" in results:
            indices = np.asarray(results["frame_inds"], int).reshape(1, -1)
            if not indices.size or indices.min() < 0 or indices.max() >= draft.stretch.count:
                raise ValueError(f'results["frame_inds"] must be from 0 to {draft.stretch.count - 1}: {indices[0]}.')
            draft.pick(indices)

    def _edit_frames(self, draft: Draft) -> None:
        pixels = draft.pixels()
        # PaddleVideo makes each of SlowFast's views on its own, and any other model's as one long clip.
        clips = pixels if draft.layout.stacks_views else [pixels.reshape(-1, *pixels.shape[2:])]
        answers = [self._call(draft, imgs=to_imgs(clip, self._point)) for clip in clips]
        edited = [self._taken_back(draft, results.get("imgs")) for results in answers]
        frames = np.concatenate(edited) if len(edited) > 1 else edited[0]
        views = len(pixels) if len(frames) % len(pixels) == 0 else 1
        draft.adopt(frames.reshape(views, -1, *frames.shape[1:]))

    def _taken_back(self, draft: Draft, imgs: Any) -> np.ndarray:
        frames, axes = from_imgs(imgs, self._point.layout)
        if axes is not None and draft.layout.slow_alpha is None:
            draft.layout = replace(draft.layout, axes=axes)
        return frames

    def _call(self, draft: Draft, **offered: Any) -> Results:
        results = {**draft.results, **self._facts(draft), **offered}
        with _seeded_globals(draft.between(0, 2**32 - 1)):
            for name, function in self.functions:
                results = _called(name, function, results)
        if not np.array_equal(results.get("labels", draft.label), draft.label):  # type: ignore[arg-type]
            raise ValueError('an op cannot change results["labels"]. Change the list file, or write a dataset.')
        draft.results = {key: value for key, value in results.items() if key not in ("imgs", "frames", "frame_inds")}
        return results

    def _facts(self, draft: Draft) -> Results:
        facts = {"filename": draft.source.path, "labels": draft.label, "frames_len": draft.stretch.count}
        if self._point.backend is not None:
            return {**facts, "format": "video", "backend": self._point.backend}
        return {**facts, "format": "frame", "frame_dir": draft.source.path, "suffix": draft.source.pattern}
