"""What each mode runs. Tasks are imported late, so that a command loads only what it needs."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.config.read import read_config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError
from toolkit.registry import TASKS
from toolkit.runs.description import carried_config, weights_config
from toolkit.runtime.log import start_logging
from toolkit.runtime.ranks import world_size

_TASK_OF_MODE = {
    "train": "train_model",
    "test": "test_model",
    "dry_run": "dry_run",
    "check": "check",
    "export": "export_model",
}
_TASK_OPTIONS = (
    *("weights", "resume", "amp", "amp_level", "multigrid", "fleet", "train_dali"),
    *("max_iters", "profiler_options", "format", "nproc"),
)


def run(flags: Namespace, words: list[str]) -> int:
    overrides = [*flags.override, *([f"seed={flags.seed}"] if flags.seed is not None else [])]
    if flags.mode in ("predict", "serve"):
        return _deploy(flags, overrides)
    if flags.mode == "train" and not (flags.config or flags.weights):
        return _train_without_config(flags, overrides)
    cfg = _config(flags, overrides)
    start_logging(cfg.log_level)
    name = flags.task or _TASK_OF_MODE[flags.mode]
    TASKS.name_in({"task": name}, "", key="task")
    if (flags.nproc or 1) > 1 and world_size() == 1 and flags.mode != "dry_run":
        from toolkit.runtime.launch import launch

        return launch(flags.nproc, words)
    if flags.data:
        from toolkit.loader.splits import use_class_folders

        testing = flags.mode == "test" or name in ("test", "test_model")
        use_class_folders(cfg, flags.data, stored=_earlier_config(cfg, flags), training=not testing)
    TASKS.get(name)(cfg, **_options(flags, name))
    return 0


def _config(flags: Namespace, overrides: list[str]) -> Config:
    if flags.config:
        return get_config(flags.config, overrides)
    if flags.weights and flags.mode not in ("train", "dry_run"):
        return weights_config(flags.weights, overrides, flags.trust_imports)
    if flags.mode == "check":
        from toolkit.fitting.survey import holds_images

        return get_config("auto/image" if holds_images(flags.data) else "auto/video", overrides)
    raise ConfigError("Give a config with -c. To go on from an earlier run, give its config.yaml.")


def _earlier_config(cfg: Config, flags: Namespace) -> dict[str, Any] | None:
    """The config of the run that this command goes on from, whose class ids and held-out samples must stand."""
    saved = Path(cfg.output_dir, "config.yaml")
    if (flags.resume or cfg.resume_epoch) and saved.is_file():
        return read_config(saved)
    return carried_config(flags.weights) if flags.weights and flags.mode != "dry_run" else None


def _options(flags: Namespace, task: str) -> dict[str, Any]:
    given = {name: getattr(flags, name) for name in _TASK_OPTIONS if getattr(flags, name) is not None}
    parameters = TASKS.parameters(task)
    offered = {"weights": None, "validate": bool(flags.validate), **given}
    return {name: value for name, value in offered.items() if parameters.accepts(name)}


def _train_without_config(flags: Namespace, overrides: list[str]) -> int:
    from toolkit.tasks.fit import train_automatically

    for flag in (*_TASK_OPTIONS, "nproc"):
        if getattr(flags, flag):
            raise ConfigError(f"--{flag} needs a config. Run without it once, then give -c its config.yaml.")
    train_automatically(flags.data, flags.budget or 5, overrides)
    return 0


def _deploy(flags: Namespace, overrides: list[str]) -> int:
    from toolkit.inference.predictor import Predictor

    predictor = Predictor(flags.weights, flags.config, overrides, flags.trust_imports)
    if flags.mode == "serve":
        from toolkit.serving.server import serve

        api_key = flags.api_key or os.environ.get("REELKIT_API_KEY")
        serve(
            predictor, host=flags.host or "127.0.0.1", port=8000 if flags.port is None else flags.port, api_key=api_key
        )
        return 0

    from toolkit.cli.predicting import predict_paths

    bad_inputs = predict_paths(
        predictor,
        flags.predict,
        topk=flags.topk or 5,
        as_json=bool(flags.json),
        window=flags.window,
        stride=flags.stride,
    )
    return 2 if bad_inputs else 0
