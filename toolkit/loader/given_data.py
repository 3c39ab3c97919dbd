"""`--data`: a config whose splits and classes are those of class folders or tables."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolkit.config.classes import with_class_count
from toolkit.config.data_keys import READING_KEYS, SPLITS, VIDEO_FORMATS, VIEW_KEYS
from toolkit.config.node import Config, copied
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError, DataError
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.pipeline.build import Pipeline, build_pipeline
from toolkit.loader.sources.build import listed_names, require_label_lists_to_agree
from toolkit.loader.sources.given_splits import GivenSplits
from toolkit.loader.sources.layout import Section, find_splits, place_of
from toolkit.loader.sources.media_kind import mostly_images, mostly_skeletons
from toolkit.loader.sources.names import canonical


def with_data(
    cfg: Config,
    path: str | os.PathLike[str],
    *,
    group: str | None = None,
    gaps: str | None = None,
    trained_on: Mapping[str, Any] | None = None,
    training: bool = True,
    comparing: bool = False,
) -> Config:
    """Class ids and a held-out split are reused from `trained_on`, an earlier run's DATASET, or else from `cfg`.

    A test that is `comparing` models takes classes that are not known too, and numbers them last.
    """
    earlier = {**cfg.DATASET, **(trained_on or {})}
    known_classes = earlier.get("class_names") or (() if training else listed_names(cfg.DATASET))
    if not training:
        require_label_lists_to_agree(cfg.DATASET, known_classes)
    classes, trained_root = set(map(canonical, known_classes)), (earlier.get("train") or {}).get("root")
    changed, known_root = copied(cfg), place_of(earlier.get("train"))
    if not training:  # The data is read as the model's was.
        changed.DATASET.multi_label = earlier.get("multi_label")
        changed.DATASET.gaps = cfg.DATASET.get("gaps") or earlier.get("gaps")
    changed.DATASET.gaps = gaps or changed.DATASET.get("gaps")
    if (options := changed.DATASET.get("annotations")) and options.get("videos"):
        # A stored folder is that of the training videos, which may have the same names as these.
        stale = not training and not options.source_of("videos") and str(_absolute(path)) != known_root
        options.videos = None if stale else str(_absolute(options.videos))
    changed = checked(changed)
    reading = {key: changed.DATASET.get(own) for key, own in READING_KEYS.items()}
    pipeline = _pipeline(cfg)
    images = _takes_images(cfg, pipeline)
    found = find_splits(_absolute(path), images, reading, classes, training, None if training else trained_root)
    for section in found.values() if pipeline and pipeline.reads is SkeletonSource else ():
        section.update({"skeletons": True} if "root" in section else {})
    # The names of other data need not fit the pattern of an earlier run.
    inherited = earlier.get("group") if place_of(found.get("train")) == known_root else None
    changed.DATASET.group = group or (cfg.DATASET.get("group") if training else None) or inherited
    changed = checked(changed)
    has_tables = any("file_path" in section for section in found.values())
    splits = GivenSplits(
        found,
        cfg.seed,
        training,
        changed.DATASET.get("group"),
        reading,
        known_classes=known_classes,
        known_held_out=earlier.get("held_out") or (),
        trained=trained_on is not None,
        known_root=known_root,
        comparing=comparing,
        updating=training and bool((cfg.get("LINEAR_FIT") or {}).get("updates")),
        listed_classes=(cfg.DATASET.get("class_names") or listed_names(cfg.DATASET)) if has_tables else (),
    )
    if gaps and not splits.has_ranges:
        raise ConfigError(f"--gaps is about the time between ranges, and {path} has none. Leave it out.")
    if splits.multi_label:
        changed.DATASET.multi_label = True
    names, sources = splits.class_names(), splits.sources()
    for split in SPLITS:
        replaced = changed.DATASET.pop(split, None) or {}
        if split in sources:
            changed.DATASET[split] = sources[split] | {key: replaced[key] for key in VIEW_KEYS if key in replaced}
    changed.DATASET.update(class_names=names, held_out=splits.held_out, label_list=None)
    (changed.get("DALI_LOADER") or {}).pop("file_path", None)
    changed.MODEL = cfg.MODEL and with_class_count(cfg.MODEL, len(names))  # An export's config has no network.
    return checked(changed)


def run_name(data: str | os.PathLike[str]) -> str:
    """For a run that has no config to name it."""
    path = Path(data).expanduser().resolve()
    return re.sub(r"[^\w-]+", "_", path.name if path.is_dir() else path.stem) or "model"


def holds_images(path: str | os.PathLike[str]) -> bool:
    """Whether the data suits an image model, rather than one for videos and folders of frames."""
    return _holds(path, mostly_images)


def holds_skeletons(path: str | os.PathLike[str]) -> bool:
    return _holds(path, mostly_skeletons)


def _holds(path: str | os.PathLike[str], mostly: Callable[[Section], bool]) -> bool:
    with suppress(DataError):  # The config may make it readable, and else `with_data` says what is wrong.
        return mostly(next(iter(find_splits(_absolute(path), images=False).values())))
    return False


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _pipeline(cfg: Config) -> Pipeline | None:
    for split in reversed(SPLITS):
        if stages := (cfg.get("PIPELINE") or {}).get(split):
            return build_pipeline(stages, where=f"PIPELINE.{split}")
    return None


def _takes_images(cfg: Config, pipeline: Pipeline | None) -> bool:
    sources = [cfg.DATASET.get(split) or {} for split in SPLITS]
    if any(source.get("format") in VIDEO_FORMATS or source.get("images") is False for source in sources):
        return False
    if pipeline is None:
        raise ConfigError("The config has no PIPELINE, so it cannot read --data.")
    return pipeline.frames == 1
