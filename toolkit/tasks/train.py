"""The training task."""

import os

from toolkit.config.node import Config
from toolkit.config.resolve import resolve
from toolkit.registry import TASKS
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.device import choose_device
from toolkit.runtime.log import start_logging
from toolkit.training.options import (
    Options,
    amp_keys,
    batches_per_update,
    check_linear_fit,
    check_options,
    parallel_keys,
    plan_run,
)


@TASKS.register(name="train")
@TASKS.register()
def train_model(
    cfg: Config,
    weights: str | os.PathLike[str] | None = None,
    validate: bool = True,
    *,
    resume: bool = False,
    amp: bool = False,
    amp_level: str | None = None,
    multigrid: bool = False,
    fleet: bool = False,
    train_dali: bool = False,
    max_iters: int | None = None,
    profiler_options: str | None = None,
) -> None:
    """Train the config's model into its `output_dir`. The arguments are the flags of the same names.

    Ctrl-C or SIGTERM saves the run and raises `Stopped`.
    """
    resolve(cfg)
    start_logging(cfg.log_level)
    options = Options(
        weights=weights,
        validate=validate,
        resume=resume or cfg.resume_epoch > 0,
        multigrid=multigrid,
        train_dali=train_dali,
        max_iters=max_iters,
        profiler=profiler_options,
        amp=amp_keys(cfg, amp, amp_level),
        parallel=parallel_keys(cfg, fleet),
    )
    if "LINEAR_FIT" in cfg:
        _fit_last_layer(cfg, options)
    else:
        _descend(cfg, options)


def _fit_last_layer(cfg: Config, options: Options) -> None:
    check_linear_fit(options)
    choose_device()

    from toolkit.fitting.linear_fit import fit_model

    fit_model(cfg, options.weights, options.validate)


def _descend(cfg: Config, options: Options) -> None:
    check_options(cfg, options)
    plan = plan_run(cfg, multigrid=options.multigrid, train_dali=options.train_dali)
    group = batches_per_update(cfg, plan.phases[-1].batch_size)
    device = choose_device()

    from toolkit.training.run import run_training  # Needs Paddle, which the checks above do not wait for.

    ranks.join()
    with watchdog.watched(options.parallel.step_timeout, options.parallel.first_step_timeout):
        run_training(cfg, options, plan, group, device)
