"""What each mode runs. Tasks are imported late, so that a command loads only what it needs."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolkit.cli.task_inputs import TASK_OPTIONS, config_for, fine_tunes, options_for, with_given_data
from toolkit.config.alarm_keys import alarm_overrides
from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataProblems
from toolkit.registry import TASKS
from toolkit.runtime.lifeline import has_parent
from toolkit.runtime.log import printable, say, start_logging
from toolkit.runtime.ranks import rank, world_size

_TASK_OF_MODE = {
    "train": "train_model",
    "test": "test_model",
    "dry_run": "dry_run",
    "check": "check",
    "export": "export_model",
}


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
    if flags.mode == "train" and flags.data and not (flags.config or fine_tunes(flags)):
        return _train_without_config(flags, words, overrides)
    name = flags.task or _TASK_OF_MODE[flags.mode]
    cfg = config_for(name, flags, overrides)
    start_logging(cfg.log_level)
    TASKS.name_in({"task": name}, "", key="task")
    if _starts_ranks(flags):
        return _start_ranks(flags, words, lambda: with_given_data(cfg, flags, name, resumed=False))
    given = with_given_data(cfg, flags, name, resumed=bool(flags.resume or cfg.resume_epoch))
    try:
        result = TASKS.get(name)(given, **options_for(name, flags, cfg, given))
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


def _train_without_config(flags: Namespace, words: list[str], overrides: list[str]) -> int:
    from toolkit.cli.results import of_fit
    from toolkit.tasks.fit import fit, recipe_for

    for flag in TASK_OPTIONS:
        if vars(flags)[flag] and flag not in ("nproc", "weights"):
            raise ConfigError(f"--{flag} needs a config. Run without it once, then give -c its config.yaml.")
    if _starts_ranks(flags):
        if flags.weights:
            raise ConfigError("An update runs in one process, so --nproc and --nodes do not apply. Drop them.")
        recipe = recipe_for(flags.data, overrides)
        return _start_ranks(flags, words, lambda: with_given_data(recipe, flags, "fit", resumed=False))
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

    if overrides or any(vars(flags)[flag] for flag in ("validate", *TASK_OPTIONS) if flag != "weights"):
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
