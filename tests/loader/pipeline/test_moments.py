import cv2
import numpy as np
import pytest

from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.pipeline.motion import motion_sheet


def texture(seed, side):
    noise = np.random.default_rng(seed).integers(0, 256, (side // 4, side // 4, 3), np.uint8)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)


def filmed(frames=3, step=(0, 0), pan=0):
    """A patch that moves by `step` a frame over a wall, seen by a camera that makes the wall slide right."""
    clip = []
    for time in range(frames):
        world = texture(0, 200)
        x, y = 70 + step[0] * time, 90 + step[1] * time
        world[y : y + 24, x : x + 24] = texture(1, 24)
        clip.append(world[40:152, 40 - pan * time : 168 - pan * time])
    return np.stack(clip)


def tiles(sheet):
    return sheet.reshape(2, 56, 2, 56, 3).transpose(0, 2, 1, 3, 4).reshape(4, 56, 56, 3).astype(float) - 128


def pictures(frames, **sheets):
    stages = {"sample": {"name": "MomentSampler", "num_seg": 8, "valid_mode": True}}
    pipeline = build_pipeline(stages | {"transform": [{"MotionSheets": {"moments": 4, "size": 112, **sheets}}]})
    pixels = pipeline.run(ArraySource(frames, 12), np.random.default_rng(0)).pixels
    assert pixels.shape == (1, pipeline.frames, *pipeline.size, 3)
    return pixels[0]


@pytest.mark.parametrize("pan", [0, 3])
@pytest.mark.parametrize("step", [(2, 0), (-2, 0), (0, 2), (0, -2)])
def test_the_close_up_centres_on_the_subject_and_shows_its_own_direction(step, pan):
    _, differences, flow, _ = tiles(motion_sheet(filmed(step=step, pan=pan), 112))
    np.testing.assert_allclose(flow[24:32, 24:32, :2].mean(axis=(0, 1)), 30 * np.array(step), atol=25)
    assert differences[20:36, 20:36, 2].mean() > 20 > 5 * differences[:8, 16:48, 2].mean()


def test_the_last_tile_keeps_the_cameras_motion():
    _, _, flow, whole = tiles(motion_sheet(filmed(pan=3), 112))
    assert abs(np.median(flow[..., 0])) < 10 < 50 < np.median(whole[..., 0])


def test_idle_moments_are_passed_over():
    clip = filmed(frames=10, step=(2, 0))[np.clip(np.arange(40) - 25, 0, 9)]
    assert all(tiles(sheet)[1][..., 2].mean() > 2 for sheet in pictures(clip))


@pytest.mark.parametrize("shape", [(1, 48, 64), (2, 8, 8), (5, 9, 700), (4, 600, 400)])
def test_any_video_gives_its_scenes_and_still_sheets(shape):
    made = pictures(np.full((*shape, 3), 77, np.uint8), scenes=2)
    assert (made[:2] == 77).all()
    assert np.abs(tiles(made[2])[1:]).max() == 0
