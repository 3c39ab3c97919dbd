"""What the flags give a task: its config, its data and its options."""

import logging
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.config.read import read_config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError, UnknownClass
from toolkit.registry import TASKS

log = logging.getLogger(__name__)

_TESTS, _EXPORTS = ("test", "test_model"), ("export", "export_model")
TASK_OPTIONS = (
    *("weights", "resume", "amp", "amp_level", "multigrid", "fleet", "train_dali"),
    *("max_iters", "profiler_options", "format", "precision", "nproc"),
)


def config_for(task: str, flags: Namespace, overrides: list[str]) -> Config:
    """It is still without --data."""
    if flags.config:
        return get_config(flags.config, overrides)
    if fine_tunes(flags):
        from toolkit.training.hub_recipe import fine_tuning_config

        if flags.budget:
            raise ConfigError("--budget does not apply to fine-tuning a Hugging Face model. Set -o epochs=N instead.")
        if flags.mode == "train" and not flags.data:
            raise ConfigError(f"To fine-tune {flags.weights}, give the samples with --data. To use it, give --predict.")
        return fine_tuning_config(flags.weights, flags.data, overrides)
    if flags.weights and flags.mode not in ("train", "dry_run"):
        from toolkit.inference.stored_config import model_config

        reads_data = task not in _EXPORTS or flags.precision == "int8"
        return model_config(flags.weights, None, overrides, flags.trust_imports, reads_data)
    if flags.mode == "check":
        from toolkit.loader.given_data import holds_images, holds_skeletons, run_name

        if holds_skeletons(flags.data):
            return get_config("auto/skeleton_descriptors", [f"model_name='{run_name(flags.data)}'", *overrides])
        return get_config("auto/image" if holds_images(flags.data) else "auto/video", overrides)
    raise ConfigError(
        "Give new samples with --data to update a fitted model, or give -c a config, such as a run's config.yaml."
    )


def fine_tunes(flags: Namespace) -> bool:
    from toolkit.modeling.hub.model import is_hub_model

    trains = flags.mode == "train" or (flags.mode in ("dry_run", "check") and flags.data)
    return bool(trains and flags.weights and not flags.config and is_hub_model(flags.weights))


def with_given_data(cfg: Config, flags: Namespace, task: str, resumed: bool) -> Config:
    if not flags.data or task in _EXPORTS:
        return cfg
    from toolkit.loader.given_data import with_data

    trained_on, training = _trained_on(cfg, flags, resumed), task not in _TESTS
    if trained_on is None and not (training or flags.config):  # A hub model has seen none of the data.
        trained_on = {}
    try:
        changed = with_data(
            cfg, flags.data, group=flags.group, gaps=flags.gaps, trained_on=trained_on, training=training
        )
    except UnknownClass as error:
        if flags.classes is None:
            raise
        raise UnknownClass(f'{error} Or give each text its folder: --classes "FOLDER=TEXT,FOLDER=TEXT".') from error
    if flags.mode == "check" and not (flags.config or flags.weights):
        from toolkit.fitting.skeleton_recipe import with_form_of_skeletons

        return with_form_of_skeletons(changed)
    return changed


def _trained_on(cfg: Config, flags: Namespace, resumed: bool) -> Mapping[str, Any] | None:
    """The data of the run that this command goes on from, whose class ids and held-out samples must stand."""
    from toolkit.runs.exports import describe

    saved = Path(cfg.output_dir, "config.yaml")
    if resumed and saved.is_file():
        return read_config(saved).get("DATASET")
    return describe(flags.weights).trained_on if flags.weights and flags.mode != "dry_run" else None


def options_for(task: str, flags: Namespace, before: Config, after: Config) -> dict[str, Any]:
    """The configs are those without --data and with it."""
    given = {name: value for name, value in vars(flags).items() if name in TASK_OPTIONS and value is not None}
    parameters = TASKS.parameters(task)
    # -w and --nproc have done their work by now, whatever the task takes.
    for name in ("validate", *TASK_OPTIONS) if flags.task else ():
        if vars(flags)[name] and name not in ("weights", "nproc") and not parameters.accepts(name):
            log.warning("--%s has no effect, because the task %s has no parameter of that name.", name, task)
    offered = {"weights": None, "validate": bool(flags.validate), **given}
    if flags.mode == "train" and fine_tunes(flags):
        from toolkit.training.hub_recipe import keeps_classifier

        offered["validate"] = bool(flags.validate) or "valid" in after.DATASET
        offered["weights"] = flags.weights if keeps_classifier(before, after) else None
    if task in _EXPORTS and flags.data:  # It only calibrates and checks, so the config keeps the run's own.
        offered["data"] = flags.data
    return {name: value for name, value in offered.items() if parameters.accepts(name)}
