from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit.errors import ConfigError
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.pipeline.inputs import ClipShape

from support.pipelines import frame_numbers, pipeline, ramp, run, sampler


@dataclass
class Unread:
    """A source without frames: sampling needs none."""

    count: int
    fps: float = 30
    path = "unread.mp4"
    size = (8, 8)

    def __len__(self):
        return self.count


def picks(source, seed=0, shape=None, **steps):
    return [list(view.frames) for view in pipeline(**steps).plan(source, np.random.default_rng(seed), shape)]


def slowfast(frames, rate, **arguments):
    return {"name": "DecodeSampler", "num_frames": frames, "sampling_rate": rate, **arguments}


KINDS = [{}, {"select_left": True}, {"dense_sample": True}, {"linspace_sample": True}, {"frame_interval": 3}]
SAMPLERS = st.one_of(
    st.builds(
        lambda kind, **arguments: sampler(**kind, **arguments),
        st.sampled_from(KINDS),
        num_seg=st.integers(1, 80),
        seg_len=st.integers(1, 5),
        valid_mode=st.booleans(),
    ),
    st.builds(slowfast, st.integers(1, 32), st.integers(1, 8), test_mode=st.booleans()),
)
PYAV = {"name": "VideoDecoder", "backend": "pyav"}
DECODERS = st.sampled_from([{"name": "VideoDecoder"}, {**PYAV, "sampling_rate": 4, "short_videos": "spread"}])


@settings(max_examples=400)
@given(
    DECODERS | st.just(PYAV), SAMPLERS, st.integers(1, 400), st.sampled_from([0.5, 12, 29.97, 60]), st.integers(0, 99)
)
def test_any_sampler_gives_its_length_of_real_frames(decode, sample, count, fps, seed):
    clips = np.array(picks(Unread(count, fps), seed, decode=decode, sample=sample))
    assert clips.shape[1] == pipeline(sample=sample).frames
    assert clips.min() >= 0 and clips.max() < count
    if sample.get("seg_len", 1) == 1:
        assert (np.diff(clips) >= 0).all()


@given(DECODERS, SAMPLERS, st.integers(1, 8))
def test_a_video_shorter_than_a_clip_shows_all_its_frames_evenly(decode, sample, count):
    for clip in picks(Unread(count), decode=decode, sample=sample):
        if len(clip) > count:
            uses = np.bincount(clip, minlength=count)
            assert clip == sorted(clip) and uses.min() >= 1 and np.ptp(uses) <= 1


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (sampler(4), [[12, 37, 62, 87]]),
        (sampler(2, seg_len=2), [[25, 26, 76, 77]]),
        (sampler(4, select_left=True), [[12, 38, 64, 90]]),
        (sampler(4, linspace_sample=True), [[0, 34, 68, 102]]),
        (sampler(2, seg_len=3, frame_interval=2), [[24, 26, 28], [73, 75, 77]]),
        (sampler(2, dense_sample=True), [[start, start + 32] for start in (0, 4, 8, 13, 17, 21, 26, 30, 34, 39)]),
    ],
)
def test_evaluation_picks_paddlevideos_frames(sample, expected):
    assert picks(Unread(103), sample={**sample, "valid_mode": True}) == expected


def test_training_reaches_every_frame_of_each_segment():
    clips = np.array([picks(Unread(12), seed, sample=sampler(3))[0] for seed in range(40)])
    assert [set(column) for column in clips.T] == [{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}]


def test_the_pyav_backend_samples_a_stretch_of_fixed_duration():
    decode = {"name": "VideoDecoder", "backend": "pyav", "num_seg": 4, "sampling_rate": 10}
    steps = {"sample": sampler(4, linspace_sample=True)}
    assert picks(Unread(500, fps=60), decode={**decode, "mode": "test"}, **steps) == [[0, 26, 52, 79]]
    clips = [picks(Unread(500, fps=60), seed, decode=decode, **steps)[0] for seed in range(5)]
    assert len({clip[0] for clip in clips}) == 5
    assert {clip[-1] - clip[0] for clip in clips} == {79}


def test_the_pyav_backend_keeps_its_spacing_on_a_short_video():
    steps = {"sample": sampler(8, linspace_sample=True)}
    assert picks(Unread(139, fps=25), decode=PYAV, **steps) == [[0, 30, 60, 91, 121, 138, 138, 138]]
    assert picks(Unread(5, fps=25), decode=PYAV, **steps) == [[0, *[4] * 7]]
    spread = {**PYAV, "short_videos": "spread"}
    assert picks(Unread(139, fps=25), decode=spread, **steps) == [[0, 19, 39, 59, 78, 98, 118, 138]]


def test_slowfast_views_are_clip_by_clip_then_crop_by_crop():
    crops = {"MultiCrop": {"target_size": 48, "test_mode": True}}
    built = pipeline(crops, {"PackOutput": {"alpha": 2}}, decode_sampler=slowfast(4, 2, test_mode=True))
    pixels = run(built, ramp(frames=28), views=(2, 3))
    assert frame_numbers(pixels) == [[0, 2, 4, 7]] * 3 + [[10, 12, 14, 17]] * 3
    assert pixels[:, 0, 0, 0, 0].tolist() == [0, 8, 16] * 2


@pytest.mark.parametrize("sample", [*(sampler(8, **kind) for kind in KINDS), slowfast(8, 4)])
def test_multigrid_lengthens_the_stride_as_it_drops_frames(sample):
    def stride(shape):
        return np.mean([np.diff(picks(Unread(240), seed, shape, sample=sample)) for seed in range(10)])

    assert len(picks(Unread(240), shape=ClipShape(2, 8), sample=sample)[0]) == 2
    assert stride(ClipShape(2, 8)) == pytest.approx(4 * stride(None), rel=0.1)


def test_without_a_sampler_a_video_gives_its_middle_frame():
    assert picks(Unread(9)) == [[4]]


def test_a_sampler_that_inheritance_put_last_still_runs_first():
    built = build_pipeline({"transform": [{"CenterCrop": {"target_size": 8}}], "sample": sampler(2)})
    assert run(built, ramp()).shape == (1, 2, 8, 8, 3)


def test_two_samplers_are_refused():
    with pytest.raises(ConfigError, match="DecodeSampler: the frames are chosen by now"):
        pipeline(sample=sampler(2), decode_sampler=slowfast(4, 2))
