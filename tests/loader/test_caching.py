import numpy as np
import pytest

from support.data_sets import dataset_of
from support.media import write_video


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "a.mp4", 6)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "train.list").write_text("empty.mp4 1\na.mp4 0\n")
    where = {"file_path": str(tmp_path / "train.list"), "cache_dir": str(tmp_path / "cache")}
    return lambda **keys: dataset_of("VideoDataset", **where, **keys)


@pytest.mark.parametrize(
    ("keys", "cached"),
    [
        ({"cache": False}, False),
        ({"cache": "auto"}, True),
        ({"cache": "auto", "cache_gb": 1e-9}, False),
        ({"cache": True, "cache_gb": 1e-9}, True),
        ({"cache": True, "test_mode": True}, False),
        ({"cache": True, "test_mode": True, "cache_evaluation": True}, True),
    ],
)
def test_when_the_cache_is_used(videos, keys, cached):
    assert (videos(**keys).cache is not None) == cached


def test_a_hit_gives_the_pixels_of_the_miss_without_decoding(videos, monkeypatch):
    dataset = videos(cache=True)
    miss = dataset.clip(1).pixels
    monkeypatch.setattr("av.open", None)
    assert np.array_equal(dataset.clip(1).pixels, miss)


def test_samples_that_are_not_videos_get_no_cache():
    assert dataset_of("SyntheticDataset", frames=2, height=16, width=16, cache=True).cache is None
