import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline import render as render_module
from toolkit.loader.pipeline.render import render
from toolkit.loader.pipeline.view import Filter, View, Window

from support.pipelines import noise, pipeline, ramp, run, sampler


def resized(frame, size, filter):
    if filter.antialiased:
        return np.asarray(Image.fromarray(frame).resize(size, Image.BICUBIC if filter.cubic else Image.BILINEAR))
    return cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC if filter.cubic else cv2.INTER_LINEAR)


def smooth(width, height):
    y, x = np.mgrid[:height, :width]
    return np.dstack([x, y, 128 + 30 * np.sin(x / 40) * np.cos(y / 35)]).round().astype(np.uint8)


@st.composite
def chains(draw):
    """A frame, and the same random geometry both as one view and applied op by op."""
    source = frame = smooth(draw(st.integers(48, 160)), draw(st.integers(48, 160)))
    filter = Filter(draw(st.booleans()), draw(st.booleans()))
    view = View.whole((0,), frame.shape[1], frame.shape[0])
    for op in draw(st.lists(st.sampled_from(["resize", "crop", "flip"]), max_size=5)):
        height, width = frame.shape[:2]
        if op == "resize":
            size = draw(st.integers(width * 2 // 3, width * 2)), draw(st.integers(height * 2 // 3, height * 2))
            view, frame = view.resized(*size, filter), resized(frame, size, filter)
        elif op == "crop":
            size = draw(st.integers(width * 2 // 3, width)), draw(st.integers(height * 2 // 3, height))
            window = Window(draw(st.integers(0, width - size[0])), draw(st.integers(0, height - size[1])), *size)
            view, frame = view.cropped(window), frame[window.slices]
        else:
            view, frame = view.flipped(), frame[:, ::-1]
    return ArraySource(source), view, frame


@settings(max_examples=200)
@given(chains(), st.booleans())
def test_a_fused_view_shows_what_op_by_op_does(chain, exact):
    source, view, expected = chain
    fused = render(source, [view], exact=exact)[0, 0]
    assert fused.shape == expected.shape
    assert np.abs(fused.astype(int) - expected).max() <= 2


@pytest.mark.parametrize("backend", ["pillow", "cv2"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_evaluation_uses_the_named_filter_even_on_noise(backend, interpolation):
    source = noise(1, 120, 90)
    scale = {"short_size": 36, "fixed_ratio": False, "backend": backend, "interpolation": interpolation}
    pixels = run(pipeline({"Scale": scale}, {"CenterCrop": {"target_size": 32}}), source)
    expected = resized(source.read([0])[0], (48, 36), Filter(backend == "pillow", interpolation == "bicubic"))
    assert np.abs(pixels[0, 0].astype(int) - expected[2:34, 8:40]).max() <= 1


def test_fast_shrinking_averages_fine_detail_away():
    pixels = run(pipeline({"Scale": {"short_size": 16}}), noise(1, 400, 300), exact=False)
    assert pixels.std() < 10


class Watched(ArraySource):
    """Records its reads, and returns frames at half size where it may."""

    def __init__(self, source):
        super().__init__(source.read(range(len(source))))
        self.reads = []

    def worthwhile_shrink(self, shrink, exact):
        return 1 if exact else shrink

    def read(self, indices, shrink=1.0):
        self.reads.append((list(indices), shrink))
        frames = super().read(indices)
        return [cv2.resize(frame, None, fx=0.5, fy=0.5) for frame in frames] if shrink >= 2 else frames


def test_only_training_takes_reduced_frames_and_it_shows_the_same_place():
    built = pipeline({"Scale": {"short_size": 40}}, {"RandomCrop": {"target_size": 24}}, sample=sampler(2))
    source = Watched(ramp(4, 160, 120))
    exact, fast = (run(built, source, exact=exact).astype(int) for exact in (True, False))
    assert [shrink for _, shrink in source.reads] == [1, 3]
    assert np.abs(exact - fast).max() <= 2


def test_ten_crops_decode_and_scale_each_frame_once(monkeypatch):
    scalings, resample = [], render_module.resample_exact
    monkeypatch.setattr(render_module, "resample_exact", lambda *given: scalings.append(1) or resample(*given))
    source = Watched(ramp(3))
    built = pipeline({"Scale": {"short_size": 32}}, {"TenCrop": {"target_size": 24}}, sample=sampler(6))
    assert run(built, source).shape == (10, 6, 24, 24, 3)
    assert source.reads == [([0, 1, 2], 1)]
    assert len(scalings) == 3


def test_many_large_frames_are_decoded_a_few_at_a_time(monkeypatch):
    built, source = pipeline(sample=sampler(5)), Watched(ramp(5))
    expected = run(built, ramp(5))
    monkeypatch.setattr(render_module, "_MOST_BYTES_DECODED", 2 * 64 * 48 * 3)
    assert (run(built, source) == expected).all()
    assert [indices for indices, _ in source.reads] == [[0, 1], [2, 3], [4]]
