"""What each mode runs. Tasks are imported late, so that a command loads only what it needs."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from toolkit.config.alarm_keys import alarm_overrides
from toolkit.config.node import Config
from toolkit.config.read import read_config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError, DataProblems, UnknownClass
from toolkit.registry import TASKS
from toolkit.runtime.lifeline import has_parent
from toolkit.runtime.log import printable, say, start_logging
from toolkit.runtime.ranks import rank, world_size

log = logging.getLogger(__name__)

_TASK_OF_MODE = {
    "train": "train_model",
    "test": "test_model",
    "dry_run": "dry_run",
    "check": "check",
    "export": "export_model",
}
_TESTS, _EXPORTS = ("test", "test_model"), ("export", "export_model")
_TASK_OPTIONS = (
    *("weights", "resume", "amp", "amp_level", "multigrid", "fleet", "train_dali"),
    *("max_iters", "profiler_options", "format", "precision", "nproc"),
)


def run(flags: Namespace, words: list[str]) -> int:
    if flags.nodes:  # Before the config is read, which may import Paddle or download a model.
        from toolkit.cli.nodes import hide_password
        from toolkit.runtime.launch import require_collectives

        require_collectives("--nodes")
        hide_password(flags.rendezvous, words)
    overrides = [*flags.override, *([f"seed={flags.seed}"] if flags.seed is not None else [])]
    overrides += alarm_overrides(flags.alarm, flags.false_alarms, flags.recall, flags.threshold)
    overrides += ["private=true"] if flags.private else []
    if flags.gaps and not flags.data:
        overrides.append(f"DATASET.gaps={flags.gaps}")
    if flags.classes is not None:
        from toolkit.cli.text_classes import apply_classes

        overrides = apply_classes(flags, overrides)
    if flags.mode == "predict":
        from toolkit.cli.predicting import predict

        return predict(flags, overrides)
    if flags.mode == "serve":
        return _serve(flags, overrides)
    if flags.mode == "test" and flags.rival is not None:
        return _compare(flags, overrides)
    if flags.mode == "dry_run" and not (flags.config or flags.data):
        return _describe(flags, overrides)
    if flags.mode == "train" and flags.data and not (flags.config or _fine_tunes(flags)):
        return _train_without_config(flags, words, overrides)
    name = flags.task or _TASK_OF_MODE[flags.mode]
    cfg = _config(flags, overrides, reads_data=name not in _EXPORTS or flags.precision == "int8")
    start_logging(cfg.log_level)
    TASKS.name_in({"task": name}, "", key="task")
    if _starts_ranks(flags):
        return _start_ranks(flags, words, lambda: _with_data(cfg, flags, name, resumed=False))
    cfg = _with_data(cfg, flags, name, resumed=bool(flags.resume or cfg.resume_epoch))
    try:
        result = TASKS.get(name)(cfg, **_options(flags, name))
    except DataProblems as problems:
        say(problems.report, sys.stdout)
        raise
    if TASKS.is_built_in(name) and rank() == 0:
        _show(result)
    return 0


def _starts_ranks(flags: Namespace) -> bool:
    if flags.nodes and world_size() > 1 and not has_parent():
        raise ConfigError("--nodes starts its own ranks, and PADDLE_TRAINERS_NUM says that a launcher has done so.")
    wanted = bool(flags.nodes) or (flags.nproc or 1) > 1
    return wanted and world_size() == 1 and not has_parent() and flags.mode != "dry_run"


def _start_ranks(flags: Namespace, words: list[str], config: Callable[[], Config]) -> int:
    """Each rank runs the same command. Only nodes need the `config`, to compare it with each other's."""
    if flags.nodes:
        from toolkit.cli.nodes import join_job

        join_job(flags, words, config)
    else:
        from toolkit.runtime.launch import launch

        launch(flags.nproc, words)
    return 0


def _show(result: Any) -> None:
    from toolkit.cli import results

    if isinstance(result, str):
        print(result, flush=True)
    elif isinstance(result, Path):
        _print([str(result)])
    elif isinstance(result, dict) and "submission" in result:
        _print([f"The {result['samples']} test samples have no labels. Their classes are in {result['submission']}."])
    else:
        _print(results.of_test(result) if isinstance(result, dict) else results.of_training(result))


def _print(lines: list[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)


def _config(flags: Namespace, overrides: list[str], reads_data: bool) -> Config:
    if flags.config:
        return get_config(flags.config, overrides)
    if _fine_tunes(flags):
        from toolkit.training.hub_recipe import fine_tuning_config

        if flags.budget:
            raise ConfigError("--budget does not apply to fine-tuning a Hugging Face model. Set -o epochs=N instead.")
        if flags.mode == "train" and not flags.data:
            raise ConfigError(f"To fine-tune {flags.weights}, give the samples with --data. To use it, give --predict.")
        return fine_tuning_config(flags.weights, flags.data, overrides)
    if flags.weights and flags.mode not in ("train", "dry_run"):
        from toolkit.inference.stored_config import model_config

        return model_config(flags.weights, None, overrides, flags.trust_imports, reads_data)
    if flags.mode == "check":
        from toolkit.loader.given_data import holds_images, holds_skeletons, run_name

        if holds_skeletons(flags.data):
            return get_config("auto/skeleton_descriptors", [f"model_name='{run_name(flags.data)}'", *overrides])
        return get_config("auto/image" if holds_images(flags.data) else "auto/video", overrides)
    raise ConfigError(
        "Give new samples with --data to update a fitted model, or give -c a config, such as a run's config.yaml."
    )


def _fine_tunes(flags: Namespace) -> bool:
    from toolkit.modeling.hub.model import is_hub_model

    trains = flags.mode == "train" or (flags.mode in ("dry_run", "check") and flags.data)
    return bool(trains and flags.weights and not flags.config and is_hub_model(flags.weights))


def _with_data(cfg: Config, flags: Namespace, task: str, resumed: bool) -> Config:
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
    if flags.mode == "train" and _fine_tunes(flags):
        from toolkit.training.hub_recipe import keeps_classifier

        flags.validate = flags.validate or "valid" in changed.DATASET
        flags.weights = flags.weights if keeps_classifier(cfg, changed) else None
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


def _options(flags: Namespace, task: str) -> dict[str, Any]:
    given = {name: value for name, value in vars(flags).items() if name in _TASK_OPTIONS and value is not None}
    parameters = TASKS.parameters(task)
    # -w and --nproc have done their work by now, whatever the task takes.
    for name in ("validate", *_TASK_OPTIONS) if flags.task else ():
        if vars(flags)[name] and name not in ("weights", "nproc") and not parameters.accepts(name):
            log.warning("--%s has no effect, because the task %s has no parameter of that name.", name, task)
    offered = {"weights": None, "validate": bool(flags.validate), **given}
    if task in _EXPORTS and flags.data:  # It only calibrates and checks, so the config keeps the run's own.
        offered["data"] = flags.data
    return {name: value for name, value in offered.items() if parameters.accepts(name)}


def _train_without_config(flags: Namespace, words: list[str], overrides: list[str]) -> int:
    from toolkit.cli.results import of_fit
    from toolkit.tasks.fit import fit, recipe_for

    for flag in _TASK_OPTIONS:
        if vars(flags)[flag] and flag not in ("nproc", "weights"):
            raise ConfigError(f"--{flag} needs a config. Run without it once, then give -c its config.yaml.")
    if _starts_ranks(flags):
        if flags.weights:
            raise ConfigError("An update runs in one process, so --nproc and --nodes do not apply. Drop them.")
        return _start_ranks(flags, words, lambda: _with_data(recipe_for(flags.data, overrides), flags, "fit", False))
    how = {"weights": flags.weights, "gaps": flags.gaps, "overrides": overrides, "trust_imports": flags.trust_imports}
    result = fit(flags.data, flags.budget, flags.group, **how)
    if rank() == 0:
        _print(of_fit(result))
    return 0


def _compare(flags: Namespace, overrides: list[str]) -> int:
    from toolkit.cli.results import of_comparison
    from toolkit.tasks.compare import compare

    how = {"gaps": flags.gaps, "config": flags.config, "overrides": overrides, "trust_imports": flags.trust_imports}
    _print(of_comparison(compare(flags.weights, flags.rival, flags.data, flags.group, **how)))
    return 0


def _describe(flags: Namespace, overrides: list[str]) -> int:
    from toolkit.tasks.describe import describe_model

    if overrides or any(vars(flags)[flag] for flag in ("validate", *_TASK_OPTIONS) if flag != "weights"):
        raise ConfigError("--dry_run -w describes a model as it is stored. To try out changes, give a config with -c.")
    print(describe_model(flags.weights), flush=True)
    return 0


def _serve(flags: Namespace, overrides: list[str]) -> int:
    from toolkit.inference.predictor import Predictor
    from toolkit.tasks.serve import serve

    predictor = Predictor(flags.weights, flags.config, overrides, flags.trust_imports)
    api_key = flags.api_key or os.environ.get("REELKIT_API_KEY")
    serve(predictor, host=flags.host or "127.0.0.1", port=8000 if flags.port is None else flags.port, api_key=api_key)
    return 0
