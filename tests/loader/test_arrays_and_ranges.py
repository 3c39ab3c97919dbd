"""Samples that are a stretch of a video, and pipelines that give plain arrays in place of pixels."""

from dataclasses import dataclass

import numpy as np
import pytest

from toolkit import DATASETS, PIPELINES, ConfigError, DataError, build_dataloader
from toolkit.loader.pipeline.inputs import Arrays
from toolkit.loader.pipeline.op import Op
from toolkit.loader.sources.samples import Reader

from support.data_sets import dataset_of, noise_clips, stages
from support.media import frame_number, write_video


@PIPELINES.register()
@dataclass
class CornersAndMeans(Op):
    def outline(self, outline):
        outline.arrays = Arrays({"corners": (outline.frames, 3), "mean": (1,)})

    def apply(self, draft):
        pixels = draft.pixels()
        draft.arrays = {"mean": pixels.mean(axis=(1, 2, 3, 4)), "corners": pixels[:, :, 0, 0]}


@PIPELINES.register()
class NotCallable:
    pass


@DATASETS.register()
class Stretches(Reader):
    def __init__(self, video, ranges):
        self.video, self.ranges, self.labels = video, ranges, [0] * len(ranges)

    def load(self, index):
        return self.video


@pytest.mark.parametrize(("crops", "views"), [([], 1), ([{"UniformCrop": {"target_size": 20}}], 3)])
def test_an_op_may_give_arrays(crops, views):
    pixels = noise_clips(4, stages(*crops, valid_mode=True)).clip(1).pixels
    dataset = noise_clips(4, stages(*crops, {"CornersAndMeans": {}}, valid_mode=True))
    corners, mean, label = dataset[1]
    assert (corners.shape, corners.dtype, label.tolist()) == ((2, 3) if views == 1 else (3, 2, 3), np.float32, [1])
    np.testing.assert_array_equal(corners.ravel(), pixels[:, :, 0, 0].ravel())
    np.testing.assert_allclose(mean.ravel(), pixels.mean(axis=(1, 2, 3, 4)))
    (batch,) = build_dataloader(dataset, 4, 2, shuffle=False)
    assert (batch.pixels.shape, dataset.pipeline.view_shape) == ((4, views, 7), (7,))
    np.testing.assert_array_equal(batch.pixels[1], np.hstack([corners.reshape(views, 6), mean.reshape(views, 1)]))


def test_an_op_must_be_callable():
    with pytest.raises(ConfigError, match="NotCallable cannot be called"):
        noise_clips(4, stages({"NotCallable": {}}))


def test_a_sample_with_a_range_shows_only_that_time(tmp_path):
    ranges = [(0, 0.4), (1, 1.8), (1.61, 1.62), (1.6, 99), (2, 3)]
    video = str(write_video(tmp_path / "clip.mp4", 20, fps=10))
    dataset = dataset_of("Stretches", stages(frames=4, valid_mode=True), video=video, ranges=ranges)
    shown = [[frame_number(frame) for frame in dataset.clip(index).pixels[0]] for index in range(4)]
    assert shown == [[0, 1, 2, 3], [10, 12, 14, 16], [16] * 4, [16, 17, 18, 19]]
    with pytest.raises(DataError, match="starts at 2 s, and the video ends at 2 s"):
        dataset.clip(4)
