import tracemalloc

import numpy as np
import pytest

from toolkit.loader.media.source import ArraySource
from toolkit.report.evidence import find_evidence

TOP_LEFT, BOTTOM_RIGHT = np.s_[4:12, 4:12], np.s_[36:44, 60:68]


def clip_with(*patches, frames=32):
    clip = np.full((frames, 48, 72, 3), 100, np.uint8)
    for times, place in patches:
        clip[(times, *place)] = 255, 0, 0
    return clip


def answering(logit_of):
    def probabilities(source):
        frames = np.stack(source.read(range(len(source)))).astype(float)
        odds = np.exp(logit_of(frames))
        return np.array([1, odds]) / (1 + odds)

    return probabilities


def redness(frames):
    return 40 * (frames[..., 0] - frames[..., 1]).mean()


def motion(frames):
    return 10 * np.abs(np.diff(frames, axis=0)).mean()


def hot(evidence):
    """The (stretch, row, column) of the cells that stand out."""
    return {tuple(cell) for cell in np.argwhere(evidence.heat > 0.5).tolist()}


@pytest.mark.parametrize("stretches", [range(2, 3), range(5, 8), range(6), range(8)])
def test_it_finds_a_planted_patch_in_space_and_time_however_long_it_stays(stretches):
    clip = clip_with((slice(4 * stretches.start, 4 * stretches.stop), BOTTOM_RIGHT))
    evidence = find_evidence(answering(redness), ArraySource(clip))
    assert hot(evidence) == {(stretch, 3, 5) for stretch in stretches}
    assert evidence.answer == 1 and evidence.lowest < 0.7 < 0.99 < evidence.score


def test_two_places_keep_their_own_times():
    clip = clip_with((slice(4, 8), TOP_LEFT), (slice(24, 28), BOTTOM_RIGHT))
    assert hot(find_evidence(answering(redness), ArraySource(clip))) == {(1, 0, 0), (6, 3, 5)}


def test_it_finds_motion_and_passes_over_what_the_model_ignores():
    clip = clip_with((slice(20, 24, 2), TOP_LEFT), (slice(None), BOTTOM_RIGHT))
    assert hot(find_evidence(answering(motion), ArraySource(clip))) == {(5, 0, 0)}


def test_an_image_gets_one_finer_map():
    heat = find_evidence(answering(redness), ArraySource(clip_with((slice(1), TOP_LEFT), frames=1))).heat
    assert heat.shape == (1, 6, 8) and heat[0, :2, :2].max() == 1 and heat[0, 3:].max() < 0.05


def test_hiding_adds_no_motion_and_no_edges():
    slope = np.linspace(40, 200, 72)[None, None, :, None]
    shown = []

    def watching(frames):
        shown.append((motion(frames), max(np.abs(np.diff(frames, axis=axis)).max() for axis in (1, 2))))
        return 1.0

    evidence = find_evidence(answering(watching), ArraySource(np.broadcast_to(slope, (16, 48, 72, 3)).astype(np.uint8)))
    moved, steepest = np.max(shown, axis=0)
    assert moved == 0 and steepest < 10  # The slope has steps of 3, and a hard-edged cover would add one of over 20.
    assert not evidence.heat.any()


@pytest.mark.parametrize("shape", [(2, 1, 1, 3), (3, 2, 900, 3), (1, 900, 2, 3)])
def test_odd_shapes_give_a_map(shape):
    clip = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    heat = find_evidence(answering(lambda frames: frames.std() / 20), ArraySource(clip)).heat
    assert len(heat) == shape[0] and heat.min() >= 0 and heat.max() <= 1


def test_a_long_large_video_costs_few_predictions_and_little_memory():
    calls = []

    def sampling(source):
        calls.append(source.read([0, len(source) // 2])[0].shape)
        return np.array([0.3, 0.7])

    source = ArraySource(np.broadcast_to(np.full((2160, 3840, 3), 9, np.uint8), (20_000, 2160, 3840, 3)))
    tracemalloc.start()
    find_evidence(sampling, source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(calls) <= 50 and peak < 100 * 2**20
