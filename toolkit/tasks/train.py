"""The training task."""

from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.fitting.start import start_fit
from toolkit.registry import TASKS
from toolkit.runs.as_trained import as_trained
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime.log import start_logging
from toolkit.training.options import Options, amp_keys, check_linear_fit, parallel_keys
from toolkit.training.start import train


@TASKS.register(name="train")
@TASKS.register()
def train_model(
    cfg: Config,
    weights: Location | None = None,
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
) -> Result:
    """Train a config's model into its `output_dir`. Ctrl-C or SIGTERM saves the run and raises `Stopped`.

    Args:
        cfg: What `get_config` returned. It is not changed.
        weights: Weights to start from.
        validate: Whether to validate, and keep the best weights.
        resume, amp, amp_level, multigrid, fleet, train_dali, max_iters, profiler_options: As the flags of those names.

    Example:
        >>> result = train_model(get_config("quickstart"))
        >>> result.weights, result.validation["top1"], result.report
    """
    cfg = checked(cfg)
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
    cfg = as_trained(cfg, weights, options.resume)
    if "LINEAR_FIT" not in cfg:
        return train(cfg, options)
    check_linear_fit(options)
    return start_fit(cfg, weights, validate)
