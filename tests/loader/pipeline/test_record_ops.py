"""The ops for skeletons, poses and features."""

import numpy as np
import pytest

from toolkit import PIPELINES, ConfigError, DataError
from toolkit.loader.media.excerpt import between
from toolkit.loader.pipeline.build import build_pipeline

from support.skeletons import annotation, features, sways

GRAPH = {"name": "SkeletonDecoder", "joints": 25, "channels": 3, "people": 2}
POSES = {
    "decode_sampler": {"name": "UniformSampleFrames", "clip_len": 4, "num_clips": 2, "test_mode": True},
    "transform": [{"Resize": {"scale": "(40, 32)", "keep_ratio": False}}, "GeneratePoseTarget"],
}
FEATURES = {"decode": {"name": "FeatureDecoder", "max_len": 8}}


def made(steps, sample, seed=0):
    pipeline = build_pipeline(steps)
    return pipeline.run(pipeline.source_of(sample), np.random.default_rng(seed)).pixels


def test_a_sequence_gives_the_same_input_in_every_layout():
    person = sways(0, 10)
    padded = np.pad(person, ((0, 1), (0, 6), (0, 0), (0, 0)))
    for layout in (person[0], person, padded, padded.swapaxes(0, 3)):
        np.testing.assert_allclose(made({"decode": GRAPH | {"frames": 16}}, layout)[0], padded.swapaxes(0, 3), 1e-6)


def test_a_stretch_of_a_sequence_is_a_sequence():
    pipeline, person = build_pipeline({"transform": ["Iden"]}), sways(0, 60)
    clip = pipeline.run(between(pipeline.source_of(person), 1, 1.5), np.random.default_rng(0))
    np.testing.assert_allclose(clip.pixels[0], person[:, 30:45].swapaxes(0, 3), 1e-6)


def test_a_long_sequence_without_padding_ends_at_its_last_frame():
    person = sways(0, 10)
    thinned = made({"sample": {"name": "AutoPadding", "window_size": 3}}, person)[0]
    np.testing.assert_allclose(thinned, person[:, [0, 5, 9]].swapaxes(0, 3), 1e-6)


def test_rotation_keeps_lengths():
    person = sways(0, 5)
    turned = made({"transform": [{"RandomRotation": {"argument": True}}]}, person)[0].swapaxes(0, 3)
    np.testing.assert_allclose(np.linalg.norm(turned, axis=3), np.linalg.norm(person, axis=3), 1e-5)
    assert np.abs(turned - person).max() > 0.05


def test_a_users_op_edits_the_skeleton(monkeypatch):
    monkeypatch.setitem(PIPELINES._users, "Negate", lambda: lambda results: results | {"data": -results["data"]})
    assert (made({"decode": GRAPH, "transform": ["Negate"]}, sways(0, 5, people=2)) < 0).all()


def test_pose_sampling_in_a_test_needs_no_other_generator():
    before = np.random.get_state()[1].copy()
    np.testing.assert_array_equal(made(POSES, annotation(0), seed=1), made(POSES, annotation(0), seed=2))
    np.testing.assert_array_equal(np.random.get_state()[1], before)


def test_a_limb_is_a_line_and_its_mirror_image_swaps_sides():
    points = np.zeros((4, 17, 3))
    points[:, 5], points[:, 7] = (4, 8, 1), (14, 8, 1)
    limbs = {"with_kp": False, "with_limb": True, "skeletons": [[5, 7], [6, 8]], "double": True}
    pose = {"keypoint": points[None, ..., :2], "keypoint_score": points[None, ..., 2], "img_shape": (32, 40)}
    maps = made(POSES | {"transform": [POSES["transform"][0], {"GeneratePoseTarget": limbs}]}, pose)[:, :, 0]
    assert np.argwhere(maps[0] > 0.99).tolist() == [[0, 8, x] for x in range(4, 15)]
    assert np.argwhere(maps[2] > 0.99).tolist() == [[1, 8, x] for x in range(26, 37)]


@pytest.mark.parametrize(
    ("steps", "sample", "fault"),
    [
        ({"decode": GRAPH}, sways(0, 5, joints=17), "has 17 joints, and the model takes 25"),
        ({"decode": GRAPH}, sways(0, 5, people=4), "has 4 people, and the model takes at most 2"),
        (
            {"decode": GRAPH},
            sways(0, 5, coordinates=2),
            r"\[2, 5, 25, 2\] from it, and the model takes \[3, any, 25, 2",
        ),
        ({"decode": GRAPH}, np.ones((5000, 25, 3)), "has 5000 frames"),
        (POSES, annotation(0, joints=25), "has 25 joints, and the model takes 17"),
        (POSES, annotation(0) | {"total_frames": 0}, "is empty"),
        (POSES, annotation(0) | {"keypoint_score": np.full((1, 20, 17), np.nan)}, "NaN"),
        (FEATURES, features(0, frames=9), "has 9 frames, and max_len is 8"),
        (FEATURES, features(0) | {"nframes": 0}, "is empty"),
        (FEATURES, features(0) | {"audio": np.full((7, 128), np.nan)}, "holds NaN"),
        (FEATURES, features(0) | {"audio": np.ones((7, 64))}, "64 wide"),
    ],
)
def test_bad_input_is_named(steps, sample, fault):
    with pytest.raises(DataError, match=f"^<array>: .*{fault}"):
        made(steps, sample)


def test_ops_for_pictures_are_refused_among_those_for_skeletons():
    with pytest.raises(ConfigError, match="Iden works on skeletons and CenterCrop works on pictures"):
        build_pipeline({"transform": ["Iden", {"CenterCrop": {"target_size": 8}}]})
