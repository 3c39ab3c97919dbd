"""Whether a split reads its videos through the frame cache."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.errors import DataError
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.cache import DEFAULT_BUDGET_GB, FrameCache, choose_cache
from toolkit.loader.media.kinds import needs_ffmpeg

_SAMPLES_PROBED = 16


def cache_for(dataset: Dataset, source: Mapping[str, Any]) -> FrameCache | None:
    """The cache is lossy, so evaluation uses it only when asked to."""
    if not source.get("cache") or (dataset.test_mode and not source.get("cache_evaluation")):
        return None
    if dataset.samples.timelines():  # The cache keeps no frame times, so ranges are read from the videos.
        return None
    paths = _Paths(dataset)
    if not any(map(_is_readable_video, paths[:: max(len(paths) // _SAMPLES_PROBED, 1)])):
        return None
    return choose_cache(
        paths,
        dataset.pipeline.short_side,
        required=source["cache"] != "auto",
        folder=source.get("cache_dir"),
        budget_gb=source.get("cache_gb") or DEFAULT_BUDGET_GB,
    )


def _is_readable_video(path: str) -> bool:
    try:
        return needs_ffmpeg(path)
    except DataError:
        return False


class _Paths(Sequence[str]):
    """A dataset's paths, made as they are asked for: there may be millions."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, place: Any) -> Any:
        chosen = range(len(self))[place]
        return [*map(self._dataset.path, chosen)] if isinstance(chosen, range) else self._dataset.path(chosen)
