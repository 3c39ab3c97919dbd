"""Tiny Hugging Face models. transformers wrote their files and answers; the weights come from a seed."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from support.media import moving_frames, write_image, write_video

RECORDED = Path(__file__).parents[1] / "fixtures" / "hub_models.json"
TEXTS = ["a dog", "a cat, running", "people walking a dog"]


def recorded():
    return json.loads(RECORDED.read_text())


def seeded(name, shape):
    """Large enough that every layer and every pixel sways the answer."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if "norm" in name or "_ln." in name or "lambda" in name or "logit_scale" in name:
        values = 0.2 * values + (0 if name.endswith("bias") else 2 if "logit" in name else 1)
    else:
        values *= 1.5 * np.prod(shape[1:]) ** -0.5 if len(shape) > 1 and name.endswith("weight") else 0.3
    return np.asarray(values, np.float32)


def write_model(folder, name, **changes):
    """`changes` are keys of config.json, or under `processor` those of the processor's file."""
    model, processor = recorded()[name], changes.pop("processor", {})
    folder.mkdir(parents=True, exist_ok=True)
    for file, settings in model["files"].items():
        changed = changes if file == "config.json" else processor if "processor" in file else {}
        (folder / file).write_text(json.dumps(settings | changed))
    save_file({key: seeded(key, shape) for key, shape in model["shapes"].items()}, folder / "model.safetensors")
    return folder


def write_sample(folder, video):
    """Lossless, so that every encoder gives the same pixels."""
    frames = moving_frames(23, (70, 45))
    if video:
        return write_video(folder / "clip.mkv", frames, codec="ffv1", pix_fmt="bgr0")
    return write_image(folder / "photo.png", frames[0])
