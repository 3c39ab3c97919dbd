"""The config of an update: that of the old model, with the new data, and no more descriptors than were kept."""

import re
from collections.abc import Sequence
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError, DataError
from toolkit.fitting.descriptors.base import build_descriptors
from toolkit.fitting.earlier import Earlier
from toolkit.fitting.shelf import Column
from toolkit.inference.stored_config import model_config
from toolkit.loader.given_data import holds_images, run_name, with_data
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.runs.description import Location
from toolkit.runtime.log import start_logging

_OF_THE_OLD_DATA = ("train", "valid", "test", "held_out", "group", "encoding", "annotations")
_FIXED = re.compile(r"\s*(MODEL(?!\.head\.(drop_ratio|ls_eps|loss_cfg))|PIPELINE|LINEAR_FIT\s*=|DATASET\.class_names)")


def update_config(
    weights: Location, data: Location, group: str | None, gaps: str | None, overrides: Sequence[str], trusted: bool
) -> Config:
    earlier = Earlier(weights)
    if fixed := next(filter(_FIXED.match, overrides), None):
        raise ConfigError(f"An update goes on from the old model's recipe, so it cannot change that: -o {fixed:.100}")
    cfg = model_config(earlier.weights, None, overrides, trusted)
    start_logging(cfg.log_level)
    for key in _OF_THE_OLD_DATA:
        if not cfg.DATASET.source_of(key):
            cfg.DATASET.pop(key, None)
    cfg.DATASET.class_names, cfg.DATASET.multi_label = (
        earlier.description.target.names,
        bool(cfg.DATASET.get("multi_label")),
    )
    _place(cfg, earlier.weights, data, any(each.partition("=")[0].strip() == "output_dir" for each in overrides))
    _fit_as_kept(cfg.LINEAR_FIT, earlier)
    pipeline = build_pipeline(cfg.PIPELINE.test, where="PIPELINE.test")
    if pipeline.frames > 1 and not pipeline.reads and holds_images(data):
        raise DataError(f"{data} holds images, and {weights} has learned from videos. Fit a model of its own on them.")
    return with_data(checked(cfg), data, group=group, gaps=gaps)


def _place(cfg: Config, weights: Path, data: Location, has_folder: bool) -> None:
    """In the old run's own folder, whatever uses the weights must find the new ones under the same name."""
    if not (has_name := cfg.source_of("model_name")):
        cfg.model_name = run_name(data)
    if not has_folder:
        cfg.set_default_output_dir()
    if not has_name and Path(cfg.output_dir).resolve() == weights.parent.resolve():
        cfg.set_from(None, "output_dir", cfg.output_dir)  # It must not follow the name.
        cfg.model_name = weights.stem.removesuffix("_best")


def _fit_as_kept(keys: Config, earlier: Earlier) -> None:
    columns = earlier.contents.columns
    for key, copy in (("also_try", 0), ("jittered", 1)):
        if not keys.source_of(key):
            listed = build_descriptors(keys.get(key) or [], f"LINEAR_FIT.{key}")
            keys[key] = [each.section() for each in listed if Column(str(each), copy) in columns]
    if not keys.source_of("copies"):
        keys.copies = max(column.copy for column in columns)
    if not (earlier.contents.recordings or keys.source_of("samples")):  # On recordings, it counts moments.
        keys.samples = None
    keys.updates = str(earlier.weights)
