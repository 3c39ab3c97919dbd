from dataclasses import replace

import numpy as np
import pytest

from toolkit.errors import ConfigError
from toolkit.fitting.descriptors.base import build_descriptors
from toolkit.fitting.descriptors.poses import Poses
from toolkit.fitting.descriptors.skeletons import (
    Directions,
    Distances,
    Interaction,
    Positions,
    Travel,
    Upright,
    Velocities,
)
from toolkit.fitting.jitter import jittered_poses
from toolkit.fitting.ladder import ladder_of_skeletons

from support.poses import acted

KINDS = (Positions, Travel, Velocities, Distances, Directions, Upright, Interaction)
WAVE, KICK = acted("wave", 0)[None, :12].astype(float), acted("kick", 0)[None, :12].astype(float)
PAIR = np.concatenate([WAVE, KICK])
PINNED = {
    "Positions": 1.171,
    "Travel": 1.8331,
    "Velocities": -15.0253,
    "Distances": 1.5207,
    "Directions": -3.6195,
    "Upright": -0.479,
    "Interaction": -1.2649,
}


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 1, 21, 3), (1, 5, 1, 2), (3, 2, 2, 4), (1, 300, 543, 3)])
@pytest.mark.parametrize("still", [False, True])
def test_any_sequence_has_finite_descriptors_of_a_bounded_size(shape, still):
    joints = np.ones(shape) if still else np.random.default_rng(0).normal(size=shape)
    descriptors = [kind(shape[2], shape[3], min(shape[3], 3), 0, people=2) for kind in KINDS]
    for poses in (Poses(joints), jittered_poses(Poses(joints), 1)):
        assert sum(len(each.measure(poses)) for each in descriptors) < 400_000


@pytest.mark.parametrize("kind", KINDS)
def test_the_numbers_stay_as_released(kind):
    row = kind(11, people=2).measure(Poses(PAIR))
    assert float(row @ np.cos(np.arange(len(row)))) == pytest.approx(PINNED[kind.__name__], abs=5e-3)


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("kind", KINDS)
def test_padding_of_frames_and_of_people_changes_nothing(kind, blank):
    padded = np.pad(WAVE, [(1, 1), (3, 20), (0, 0), (0, 0)], constant_values=blank)
    np.testing.assert_array_equal(kind(11).measure(Poses(padded)), kind(11).measure(Poses(WAVE)))


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_gap_is_bridged_in_time(blank):
    gapped = WAVE.copy()
    gapped[0, 4, 3], gapped[0, 7] = blank, blank
    np.testing.assert_allclose(Poses(gapped).people(3)[0].given, WAVE[0], atol=0.04)


def test_units_viewpoint_and_the_order_of_people_drop_out_where_that_is_promised():
    def same(descriptor, changed):
        return np.allclose(descriptor.measure(Poses(PAIR)), descriptor.measure(Poses(changed)), atol=1e-3)

    turned = PAIR @ np.array([[0.6, 0, 0.8], [0, 1, 0], [-0.8, 0, 0.6]]) * 1000 + 50
    assert [same(kind(11, people=2, order="any"), turned) for kind in (Distances, Upright, Interaction)] == [True] * 3
    assert not same(Directions(11, people=2, order="any"), turned)
    orders = (replace(Positions(11, people=2), order=order) for order in ("busiest", "any", "listed"))
    assert [same(each, PAIR[::-1]) for each in orders] == [True, True, False]


@pytest.mark.parametrize("other", [{"name": "Histograms"}, {"name": "Travel", "joints": 12}])
def test_descriptors_of_different_samples_are_refused_together(other):
    with pytest.raises(ConfigError, match="Keep the descriptors of one kind"):
        build_descriptors([{"name": "Positions", "joints": 11}, other], "descriptors")


def test_a_large_set_gets_fewer_descriptors_and_a_requested_one_gets_the_joints():
    few, many = (ladder_of_skeletons([Positions(25, people=2)], count, [Travel(order="any")]) for count in (300, 9000))
    assert len(many.descriptors) < len(few.descriptors) == 16
    assert sum(each.width for each in many.descriptors) < 101_000
    assert many.descriptors[1] == Travel(25, people=2, order="any")
