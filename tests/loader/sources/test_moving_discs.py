from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from toolkit import DataError, VideoReader
from toolkit.loader.sources.moving_discs import DIRECTIONS, MotionDataset, draw_clip

from support.data_sets import touch

STEPS = {"right": (1, 1), "left": (-1, 1), "down": (1, 0), "up": (-1, 0)}


def test_only_the_order_of_frames_tells_the_class():
    def unordered(direction):
        """Where each disc is in each frame differs by chance, so compare how long each pixel is covered."""
        clip = draw_clip(np.random.default_rng(0), direction, 32, 8)
        return (clip.min(axis=3) >= 130).any(axis=0)

    assert all(np.array_equal(unordered(direction), unordered("up")) for direction in DIRECTIONS)


def test_the_files_move_as_their_folders_say(tmp_path):
    dataset = MotionDataset(tmp_path, "train", 8)
    assert dataset.class_names == list(DIRECTIONS)
    for index, label in enumerate(dataset.labels):
        with VideoReader(dataset.path(index)) as video:
            discs = video.read(range(16)).mean(axis=3) > 110
        overlap = {
            name: (np.roll(discs[:-1], 4 * sign, axis + 1) & discs[1:]).sum() for name, (sign, axis) in STEPS.items()
        }
        assert max(overlap, key=overlap.get) == label


def test_clips_are_written_once_also_by_several_ranks(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        counts = pool.map(lambda _: len(MotionDataset(tmp_path, "val", 4, size=16).labels), range(3))
    assert list(counts) == [4, 4, 4]
    marker = touch(tmp_path, "val/marker") / "val" / "marker"
    MotionDataset(tmp_path, "val", 4, size=16)
    assert marker.exists()
    assert len(MotionDataset(tmp_path, "val", 8, size=16).labels) == 8


def test_subsets_share_no_clip(tmp_path):
    for subset in ("train", "val"):
        MotionDataset(tmp_path, subset, 4, size=16)
    assert len({path.read_bytes() for path in tmp_path.rglob("*.mp4")}) == 8


def test_a_users_files_are_never_overwritten(tmp_path):
    touch(tmp_path, "train/mine/a.mp4")
    with pytest.raises(DataError, match="did not write"):
        MotionDataset(tmp_path, "train", 4)
    assert (tmp_path / "train/mine/a.mp4").exists()
