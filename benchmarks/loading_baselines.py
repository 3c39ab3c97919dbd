"""The usual ways to load a training sample: decode, then apply one Pillow op after another, then normalise floats."""

import importlib
from pathlib import Path

import numpy as np
from PIL import Image

FRAMES, SHORT_SIDE, CROP = 8, 256, 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_SCALES = (1, 0.875, 0.75, 0.66)
_BILINEAR = Image.Resampling.BILINEAR


def why_missing(module: str) -> str | None:
    try:
        importlib.import_module(module)
    except ImportError:
        return "not installed"
    except (OSError, RuntimeError):
        return "its FFmpeg libraries do not load"
    return None


def decord_clip(path: Path, rng: np.random.Generator) -> np.ndarray:
    import decord

    # One thread, as we use: its default takes more CPU time for the same frames.
    video = decord.VideoReader(str(path), num_threads=1)
    frames = video.get_batch(_segment_frames(len(video), rng)).asnumpy()
    return _augment_clip([Image.fromarray(frame) for frame in frames], rng)


def torchcodec_clip(path: Path, rng: np.random.Generator) -> np.ndarray:
    from torchcodec.decoders import VideoDecoder

    video = VideoDecoder(str(path), dimension_order="NHWC", num_ffmpeg_threads=1)
    frames = video.get_frames_at(_segment_frames(len(video), rng)).data.numpy()
    return _augment_clip([Image.fromarray(frame) for frame in frames], rng)


def pillow_clip(folder: Path, rng: np.random.Generator, count: int) -> np.ndarray:
    names = [f"img_{number + 1:05}.jpg" for number in _segment_frames(count, rng)]
    return _augment_clip([Image.open(folder / name).convert("RGB") for name in names], rng)


def pillow_image(path: Path, rng: np.random.Generator) -> np.ndarray:
    return _augment_clip([Image.open(path).convert("RGB")], rng)


def _segment_frames(count: int, rng: np.random.Generator) -> list[int]:
    span = count // FRAMES
    return (np.arange(FRAMES) * span + rng.integers(span, size=FRAMES)).tolist()


def _augment_clip(images: list[Image.Image], rng: np.random.Generator) -> np.ndarray:
    """PP-TSM's training ops: Scale, MultiScaleCrop, RandomCrop, RandomFlip, Image2Array and Normalization."""
    width, height = images[0].size
    if min(width, height) != SHORT_SIDE:
        long_side = SHORT_SIDE * 4 // 3
        size = (long_side, SHORT_SIDE) if width > height else (SHORT_SIDE, long_side)
        images = [image.resize(size, _BILINEAR) for image in images]
    pairs = [(a, b) for i, a in enumerate(_SCALES) for j, b in enumerate(_SCALES) if abs(i - j) <= 1]
    crop = [int(SHORT_SIDE * scale) for scale in pairs[rng.integers(len(pairs))]]
    images = [image.resize((SHORT_SIDE, SHORT_SIDE), _BILINEAR) for image in _random_crop(images, *crop, rng)]
    images = _random_crop(images, CROP, CROP, rng)
    if rng.random() < 0.5:
        images = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in images]
    pixels = np.stack(images).astype(np.float32).transpose(0, 3, 1, 2) / 255
    pixels -= np.array(MEAN, np.float32)[:, None, None]
    pixels /= np.array(STD, np.float32)[:, None, None]
    return pixels


def _random_crop(images: list[Image.Image], width: int, height: int, rng: np.random.Generator) -> list[Image.Image]:
    left, top = rng.integers(images[0].width - width + 1), rng.integers(images[0].height - height + 1)
    return [image.crop((left, top, left + width, top + height)) for image in images]
