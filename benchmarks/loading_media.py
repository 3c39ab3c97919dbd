"""The files that the loading benchmark reads. Generated videos are kept in the cache folder for later runs."""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from toolkit import VideoReader
from toolkit.runtime.files import atomic_write, cache_home

FPS, SECONDS = 30, 10
BITS_PER_PIXEL = 0.08  # 5 Mbit/s at 1080p, as video sites serve it.


def generated_video(width: int, height: int) -> Path:
    """Ten seconds of H.264 with x264's usual B-frames and keyframe interval."""
    path = cache_home() / "benchmarks" / f"{width}x{height}.mp4"
    if not path.exists():
        with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("libx264", rate=FPS, options={"preset": "veryfast"})
            stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
            stream.bit_rate = round(width * height * FPS * BITS_PER_PIXEL)
            for pixels in _footage(width, height):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())
    return path


def repeated_video(source: Path, times: int) -> Path:
    """`source` played `times` over, without encoding it again."""
    path = source.with_stem(f"{source.stem}_{times}_times")
    if not path.exists():
        with atomic_write(path) as file, av.open(file, "w", format="mp4") as container, av.open(source) as clip:
            stream = container.add_stream_from_template(clip.streams.video[0])
            for turn in range(times):
                clip.seek(0)
                for packet in (packet for packet in clip.demux(video=0) if packet.size):
                    shift = int(turn * SECONDS / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    container.mux(packet)
    return path


def frame_folder(video: Path, folder: Path) -> int:
    """Save a video's frames as JPEG files, and return their number."""
    folder.mkdir()
    with VideoReader(video) as reader:
        for number, (_, frame) in enumerate(reader.frames(), 1):
            Image.fromarray(frame).save(folder / f"img_{number:05}.jpg", quality=90)
        return len(reader)


def photograph(path: Path, width: int, height: int) -> Path:
    Image.fromarray(_texture(width, height, seed=2)).save(path, quality=90)
    return path


def _footage(width: int, height: int) -> Iterator[np.ndarray]:
    """A noisy camera that pans and zooms over a scene, with an object that moves the other way."""
    scene, thing = _texture(width, height, seed=0), _texture(width // 3, height // 3, seed=1)
    grain = np.random.default_rng(0).integers(0, 12, (7, height, width, 3), np.uint8)
    for number in range(FPS * SECONDS):
        progress = number / (FPS * SECONDS)
        zoom = 1.3 + 0.3 * progress
        view = np.array([[zoom, 0, -0.3 * width * progress], [0, zoom, -0.1 * height * progress]])
        frame = cv2.warpAffine(scene, view, (width, height))
        left, top = round(width * 0.6 * progress), height // 3
        frame[top : top + thing.shape[0], left : left + thing.shape[1]] = thing
        yield cv2.add(frame, grain[number % len(grain)])


def _texture(width: int, height: int, seed: int) -> np.ndarray:
    """Noise at several scales, weaker at the finer ones, as in a natural picture."""
    rng = np.random.default_rng(seed)
    picture = np.full((height, width, 3), 128, np.float32)
    for cell, strength in ((128, 40), (32, 20), (8, 10), (2, 5)):
        noise = rng.normal(0, strength, (height // cell + 2, width // cell + 2, 3)).astype(np.float32)
        picture += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    return picture.clip(0, 255).astype(np.uint8)
