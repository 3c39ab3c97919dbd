"""Starts a run, after the checks that need not wait for Paddle to load."""

from toolkit.config.node import Config
from toolkit.runs.result import Result
from toolkit.runtime import ranks, watchdog
from toolkit.runtime.device import choose_device
from toolkit.training.options import Options, batches_per_update, check_options
from toolkit.training.planning import plans_of


def train(cfg: Config, options: Options) -> Result:
    check_options(cfg, options)
    plans = plans_of(cfg, multigrid=options.multigrid, train_dali=options.train_dali)
    group = batches_per_update(cfg, plans.plain.phases[-1].batch_size)
    device = choose_device()

    from toolkit.training.run import run_training

    ranks.join()
    with watchdog.watched(options.parallel.step_timeout, options.parallel.first_step_timeout):
        return run_training(cfg, options, plans, group, device)
