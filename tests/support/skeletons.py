"""Small data files for PaddleVideo's skeleton and feature configs, and the overrides that shrink those."""

import json
import pickle

import numpy as np

from toolkit.config.read import read_config

from support.tiny import ROOT

MATERIAL = ROOT.parent / "shared" / "paddlevideo" / "non_rgb"
SAMPLES = 4
WIDTHS = {"feature": 1024, "audio": 128}


def config_named(name):
    return MATERIAL / "configs" / f"{name}.yaml"


def sways(seed, frames, joints=25, coordinates=3, people=1):
    rng, shape = np.random.default_rng(seed), (people, 1, joints, coordinates)
    return rng.uniform(0.5, 2, shape) + 0.4 * np.sin(np.arange(frames)[:, None, None] * rng.uniform(0.1, 1, shape))


def annotation(seed, frames=20, joints=17):
    points = 60 * sways(seed, frames, joints, 2, people=1 + seed % 2)
    facts = {"frame_dir": f"clip{seed}", "label": seed % 3, "img_shape": (160, 200), "total_frames": frames}
    return facts | {"keypoint": points.astype("float16"), "keypoint_score": np.full(points.shape[:3], 0.8, "float16")}


def features(seed, frames=7):
    rng = np.random.default_rng(seed)
    streams = {name: rng.integers(256, size=(frames, width), dtype="uint8") for name, width in WIDTHS.items()}
    return streams | {"nframes": frames, "label": [seed % 3, 3]}


def shrunk(name, folder):
    """The overrides, and the first test sample as a caller would hold it."""
    cfg, folder = read_config(config_named(name)), folder / "data"
    folder.mkdir(exist_ok=True)
    write = {"SkeletonDataset": _skeletons, "UCF101SkeletonDataset": _poses, "FeatureDataset": _features}
    files, changes, first = write[cfg.DATASET.train.format](cfg, folder)
    for split in {"train", "valid", "test"} & cfg.DATASET.keys():
        changes |= {f"DATASET.{split}.{key}": str(path) for key, path in files.items() if key in cfg.DATASET[split]}
    changes |= {"epochs": 1, "DATASET.batch_size": 2, "DATASET.test_batch_size": 3, "DATASET.num_workers": 0}
    changes |= {"output_dir": str(folder.parent / "out")}
    return [f"{key}={json.dumps(value)}" for key, value in changes.items()], first


def _skeletons(cfg, folder):
    data = np.zeros((SAMPLES, 3, 24, 25, 2 if "valid" in cfg.DATASET else 1))
    for seed, sample in enumerate(data):
        sample[:, : 12 + seed] = sways(seed, 12 + seed, people=data.shape[4]).swapaxes(0, 3)
    np.save(folder / "data.npy", data)
    labels = [seed % 3 for seed in range(SAMPLES)]
    (folder / "labels.pkl").write_bytes(pickle.dumps(([f"take{seed}" for seed in range(SAMPLES)], labels)))
    small = {
        "MODEL.backbone.base_channel": 4,
        "MODEL.head.in_channels": 16 if cfg.MODEL.head.name == "STGCNHead" else 4,
    }
    small |= {f"PIPELINE.{split}.sample.window_size": 14 for split in cfg.PIPELINE if "valid" not in cfg.DATASET}
    return {"file_path": folder / "data.npy", "label_path": folder / "labels.pkl"}, small, data[0]


def _poses(cfg, folder):
    annotations = [annotation(seed) for seed in range(SAMPLES)]
    split = {name: [each["frame_dir"] for each in annotations] for name in ("train1", "test1")}
    (folder / "poses.pkl").write_bytes(pickle.dumps({"split": split, "annotations": annotations}))
    small = {"MODEL.backbone.base_channels": 2, "MODEL.backbone.stage_blocks": [1, 1, 1], "MODEL.head.in_channels": 32}
    small |= {f"PIPELINE.{split}.decode_sampler.clip_len": 4 for split in cfg.PIPELINE}
    small |= {"PIPELINE.test.decode_sampler.num_clips": 2, "DATASET.train.repeat_times": 2}
    return {"file_path": folder / "poses.pkl"}, small | {"MODEL.backbone.non_local": [0, 1, 0]}, annotations[0]


def _features(cfg, folder):
    for seed in range(SAMPLES):
        (folder / f"{seed}.pkl").write_bytes(pickle.dumps(features(seed, 7 + seed), protocol=2))
    (folder / "all.list").write_text("".join(f"{seed}.pkl\n" for seed in range(SAMPLES)))
    small = {"embedding_size": 6, "lstm_size": 5, "hidden_sizes": [8, 7], "num_classes": 30}
    changes = {f"MODEL.head.{key}": value for key, value in small.items()}
    changes |= {f"PIPELINE.{split}.decode.max_len": 20 for split in cfg.PIPELINE}
    return {"file_path": folder / "all.list", "data_prefix": folder}, changes, features(0)
