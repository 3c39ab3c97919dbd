"""Overrides that make any recipe, or any of PaddleVideo's configs, small enough to train in seconds.

A shrunk config keeps its components, ops and optimizer. Its model is narrow and shallow, starts from scratch, and sees
four frames of 32 x 32.
"""

import json
import math

from toolkit.cli import main
from toolkit.config.read import read_config
from toolkit.registry import BACKBONES, HEADS, PIPELINES

from support.media import moving_frames, write_frames, write_image, write_video

CROP = 32
FRAMES = 4
CLASSES = 3

_CROP_KEYS = ("target_size", "crop_size", "size")
_SIZE_KEYS = (*_CROP_KEYS, "short_size", "min_size", "max_size")
_SLOWFAST_FRAMES = 8
_VIDEO_FRAMES = 12
_SPLITS = ("train", "valid", "test")


def shrink(config, classes=CLASSES):
    """The overrides for a config's path or bundled name."""
    cfg = read_config(config)
    changes = _model(cfg, classes) | _pipelines(cfg) | _run(cfg, classes)
    return [f"{key}={json.dumps(value)}" for key, value in changes.items()]


def use_generated_data(config, folder, train=4, valid=3, classes=CLASSES):
    """Write samples in the form that each split reads, and return the overrides that point the config at them."""
    cfg = read_config(config)
    overrides = []
    for name in _SPLITS:
        if split := cfg.DATASET.get(name):
            count = train if name == "train" else valid
            listing = _write_split(folder / name, split, count, classes, "mpeg4", ".mp4")
            overrides += [f"DATASET.{name}.file_path={listing}", f"DATASET.{name}.data_prefix=null"]
    if "DALI_LOADER" in cfg:
        # Without a GPU, DALI decodes only VP8 and VP9.
        listing = _write_split(folder / "dali", {"format": "VideoDataset"}, train, classes, "libvpx-vp9", ".webm")
        overrides.append(f"DALI_LOADER.file_path={listing}")
    return overrides


def as_flags(overrides):
    return [part for override in overrides for part in ("-o", override)]


def train_and_test(config, folder, classes=CLASSES, overrides=(), flags=(), training_flags=("--validate",)):
    """Run a shrunk config through the command line, in this process, and check what it writes to `folder/out`."""
    out = folder / "out"
    common = ["-c", str(config), *flags, *as_flags([*shrink(config, classes), *overrides, f"output_dir={out}"])]
    assert main([*common, *training_flags]) == 0
    (epoch,) = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    assert 0 < epoch["train_loss"] < math.inf
    assert ("val_top1" in epoch) == ("--validate" in training_flags)
    (weights,) = out.glob("*_best.pdparams" if "val_top1" in epoch else "*_epoch_00001.pdparams")
    assert main([*common, "--test", "-w", str(weights)]) == 0
    result = json.loads((out / "test" / "metrics.json").read_text())
    assert (result["samples"], len(result["per_class"]), result["unreadable"]) == (3, CLASSES, [])


def _write_split(folder, split, count, classes, codec, suffix):
    lines = []
    for index in range(count):
        frames, stem = moving_frames(_VIDEO_FRAMES, seed=index), folder / str(index)
        if split["format"] == "ImageDataset":
            entry = write_image(f"{stem}.jpg", frames[0])
        elif split["format"] == "FrameDataset":
            entry = f"{write_frames(stem, frames, pattern=split.get('suffix', 'img_{:05}.jpg'))} {len(frames)}"
        else:
            path = write_video(f"{stem}{split.get('suffix') or suffix}", frames, codec=codec)
            entry = stem if split.get("suffix") else path
        lines.append(f"{entry} {index % classes}\n")
    listing = folder.with_suffix(".list")
    listing.write_text("".join(lines))
    return listing


def _model(cfg, classes):
    members = {
        f"MODEL.models.{index}.{name}": member
        for index, entry in enumerate(cfg.MODEL.get("models", []))
        for name, member in entry.items()
    }
    is_video = cfg.DATASET.test.format != "ImageDataset"
    general = {"pretrained": None, "num_classes": classes, "class_num": classes}
    general |= {"num_seg": FRAMES} if is_video else {}
    changes = {}
    for where, member in (members or {"MODEL": cfg.MODEL}).items():
        parts, channels = {}, 0
        for part in {"backbone", "second_backbone"} & member.keys():
            parts[part], width = _backbone(member[part])
            channels += width * (4 if part == "second_backbone" and member.get("moments") else 1)
        parts["head"] = {
            "in_channels": channels,
            "width_per_group": 8,
            "num_frames": _SLOWFAST_FRAMES,
            "crop_size": CROP,
        }
        for part, values in parts.items():
            taken = (HEADS if part == "head" else BACKBONES).parameters(member[part].name).defaults
            changes |= {f"{where}.{part}.{key}": value for key, value in (general | values).items() if key in taken}
        if member.get("runtime_cfg"):
            changes[f"{where}.runtime_cfg.test.num_seg"] = FRAMES
    return changes


def _backbone(cfg):
    """Its smaller arguments, and the channels that it then gives its head."""
    taken = BACKBONES.parameters(cfg.name).defaults
    if "window_size" in taken:
        return {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": [2, 4, 4]}, 16
    if "patch_size" in taken:
        small = {"img_size": CROP, "patch_size": CROP // 2, "embed_dim": 16, "depth": 2, "num_heads": 2}
        small["frozen_blocks"] = min(cfg.get("frozen_blocks", 0), 1)
        return small, 32 if cfg.get("pooling") == "class_and_mean" else 16
    if "width_per_group" in taken:
        return {"width_per_group": 8}, 0
    if "blocks" in taken:
        groups = {"groups": 2, "group_width": 4} if cfg.name == "ResNeXt" else {}
        groups |= {"non_local_stages": [2]} if "non_local_stages" in taken else {}
        depth = cfg.get("depth", cfg.get("layers", 50))
        frozen = min(cfg.get("frozen_stages", 0), 1)
        return {"width": 8, "blocks": [1, 1], "frozen_stages": frozen, **groups}, 64 if depth >= 50 else 16
    return {"scale": 0.25, "depths": [1, 1, 2, 2], "class_expand": 32, "hidden_dim": 32}, 0


def _ops(cfg):
    """Each op of each pipeline, as its key, its name and its arguments."""
    for split, stage in cfg.PIPELINE.items():
        for step, entry in (stage or {}).items():
            where = f"PIPELINE.{split}.{step}"
            if isinstance(entry, list):
                for index, op in enumerate(entry):
                    yield from ((f"{where}.{index}.{name}", name, given or {}) for name, given in op.items())
            elif entry:
                yield where, entry.name, entry


def _pipelines(cfg):
    ops = list(_ops(cfg))
    crop = min(given[key] for _, _, given in ops for key in _CROP_KEYS if key in given)
    changes = {}
    for where, name, given in ops:
        small = {key: round(given[key] * CROP / crop) for key in _SIZE_KEYS if key in given}
        if given.get("frame_interval"):
            small |= {"seg_len": FRAMES, "num_seg": min(given["num_seg"], 2)}
        elif "num_seg" in given and name != "MomentSampler":
            small["num_seg"] = FRAMES
        if "num_frames" in PIPELINES.parameters(name).defaults:
            small["num_frames"] = _SLOWFAST_FRAMES
        changes |= {f"{where}.{key}": value for key, value in small.items()}
    return changes


def _run(cfg, classes):
    """Changes to the keys that the config has."""
    wanted = {
        "DATASET": {"valid_batch_size": 2, "test_batch_size": 2, "valid_num_workers": 0, "test_num_workers": 0},
        "DALI_LOADER": {"batch_size": 2, "short_size": CROP + 4, "target_size": CROP},
        "METRIC": {"num_classes": classes, "num_ensemble_views": 2},
        "GRADIENT_ACCUMULATION": {"global_batch_size": 4},
        "PRECISEBN": {"num_iters_preciseBN": 2},
    }
    changes = {"epochs": 1, "DATASET.batch_size": 2, "DATASET.num_workers": 0}
    for section, values in wanted.items():
        changes |= {f"{section}.{key}": value for key, value in values.items() if key in (cfg.get(section) or {})}
    if "num_ensemble_views" in cfg.DATASET.test:
        changes["DATASET.test.num_ensemble_views"] = 2
    return changes
