"""A generated data set and a config that train in a second or two, and a way to run main.py."""

import json
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import yaml

from toolkit import get_config

ROOT = Path(__file__).resolve().parents[2]
CLASSES = ("blue", "green", "red")
BACKBONE_FILE = Path(__file__).with_name("tiny_backbone.py")


def write_clip(path, label, seed, frames=8, size=40):
    """Noise tinted with the colour that names the class."""
    pixels = np.random.default_rng(seed).integers(0, 128, (frames, size, size, 3), dtype=np.uint8)
    pixels[..., 2 - label] += 120
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=8, width=size, height=size)
        for frame in pixels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def write_data(folder, train=12, valid=6):
    """Class folders `folder/{train,val}/<class>/<i>.mp4`, and the same clips in `folder/{train,val}.list`."""
    for offset, (split, count) in enumerate({"train": train, "val": valid}.items()):
        lines = []
        for index in range(count):
            label = index % len(CLASSES)
            path = folder / split / CLASSES[label] / f"{index}.mp4"
            write_clip(path, label, seed=[offset, index])
            lines.append(f"{path} {label}\n")
        (folder / f"{split}.list").write_text("".join(lines))
    return folder


def _stage(*geometry, valid_mode):
    normalise = {"Normalization": {"mean": [0.45] * 3, "std": [0.225] * 3}}
    return {
        "decode": {"name": "VideoDecoder"},
        "sample": {"name": "Sampler", "num_seg": 4, "seg_len": 1, "valid_mode": valid_mode},
        "transform": [{"Scale": {"short_size": 36, "fixed_ratio": False}}, *geometry, {"Image2Array": {}}, normalise],
    }


def write_config(folder, train=12, valid=6, resnet=False):
    """Write data and `folder/tiny.yaml`, whose run goes to `folder/out`, and return the config's path.

    The backbone comes through `imports:`, so its weights need `-c` or `--trust_imports`. With `resnet` it is a
    built-in TSM ResNet-18, which needs neither but is much slower.
    """
    data = write_data(folder / "data", train, valid)
    backbone = {"name": "ResNetTSM", "depth": 18, "num_seg": 4} if resnet else {"name": "TinyBackbone"}
    head = {"name": "TSMHead", "num_classes": 3, "in_channels": 512 if resnet else 8, "drop_ratio": 0.2}
    lists = {"train": "train.list", "valid": "val.list", "test": "val.list"}
    splits = {split: {"format": "VideoDataset", "file_path": str(data / name)} for split, name in lists.items()}
    config = {
        "model_name": "tiny",
        "output_dir": str(folder / "out"),
        "epochs": 2,
        "imports": [] if resnet else [str(BACKBONE_FILE)],
        "MODEL": {"framework": "Recognizer2D", "backbone": backbone, "head": head},
        "DATASET": {"batch_size": 4, "num_workers": 0, "class_names": list(CLASSES), **splits},
        "PIPELINE": {
            "train": _stage({"RandomCrop": {"target_size": 32}}, {"RandomFlip": {}}, valid_mode=False),
            "valid": _stage({"CenterCrop": {"target_size": 32}}, valid_mode=True),
            "test": _stage({"CenterCrop": {"target_size": 32}}, valid_mode=True),
        },
        "OPTIMIZER": {
            "name": "Momentum",
            "momentum": 0.9,
            "learning_rate": {"name": "PiecewiseDecay", "boundaries": [3], "values": [0.05, 0.005]},
        },
    }
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def tiny_config(folder, *overrides, **sizes):
    """`write_config`, loaded."""
    return get_config(write_config(folder, **sizes), list(overrides))


def main_command(*arguments):
    return [sys.executable, str(ROOT / "main.py"), *map(str, arguments)]


def run_main(*arguments, status=0, cwd=None, env=None, timeout=600):
    """Run main.py, check its exit status, and return the finished process with its text output."""
    environment = os.environ | (env or {})
    done = subprocess.run(
        main_command(*arguments), cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == status, f"exit status {done.returncode}, not {status}:\n{done.stderr}"
    return done


def read_metrics(output_dir):
    return [json.loads(line) for line in Path(output_dir, "metrics.jsonl").read_text().splitlines()]
