"""Generated videos, frame folders and images.

Unless a test brings its own frames, frame i shows i in binary as eight vertical bars, which survives any codec.
"""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

_BITS = 8


def numbered_frames(count, size=(64, 48)):
    """uint8 [count, height, width, 3], for a `size` of (width, height)."""
    width, height = size
    bit_of_column = np.arange(width) * _BITS // width
    rows = ((np.arange(count)[:, None] >> bit_of_column) & 1).astype(np.uint8) * 255
    return np.broadcast_to(rows[:, None, :, None], (count, height, width, 3)).copy()


def frame_number(frame):
    """The number that one of `numbered_frames` shows."""
    height, width = frame.shape[:2]
    centres = (2 * np.arange(_BITS) + 1) * width // (2 * _BITS)
    return sum(1 << bit for bit, x in enumerate(centres) if frame[height // 2, x].mean() > 127)


def moving_frames(count, size=(64, 48), seed=0):
    """A drifting texture, so that a frame decoded from the wrong reference has visibly wrong pixels."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    return np.stack([np.roll(texture, (i // 2, i), axis=(0, 1)) for i in range(count)])


def write_video(
    path, frames=16, *, size=(64, 48), fps=30, codec="libx264", pix_fmt="yuv420p", options=None, prepare=None
):
    """Encode RGB `frames`, or that many numbered ones. `prepare(stream)` may set tags before the first frame."""
    frames = _as_frames(frames, size)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if options is None:
        options = {"preset": "veryfast", "crf": "18"} if codec == "libx264" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(fps).limit_denominator(1001), options=dict(options))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.thread_count = 1
        if prepare:
            prepare(stream)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            container.mux(stream.encode(frame.reformat(format=pix_fmt, threads=1)))
        container.mux(stream.encode())
    return Path(path)


def write_frames(folder, frames=16, *, size=(64, 48), pattern="img_{:05}.jpg", start=1):
    """Save RGB `frames`, or that many numbered ones, as a frame folder."""
    for number, pixels in enumerate(_as_frames(frames, size), start):
        write_image(Path(folder) / pattern.format(number), pixels)
    return Path(folder)


def write_image(path, pixels=None, *, size=(64, 48), seed=0, **save_options):
    """Save an array, one RGB colour, or by default a smooth texture made from `seed`."""
    if pixels is None:
        pixels = moving_frames(1, size, seed)[0]
    elif np.ndim(pixels) == 1:
        pixels = np.full((size[1], size[0], 3), pixels, np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **{"quality": 95, **save_options})
    return Path(path)


def _as_frames(frames, size):
    return numbered_frames(frames, size) if isinstance(frames, int) else frames
