"""A run's flags, checked against its config. Nothing here reads data or loads Paddle."""

from dataclasses import dataclass

from toolkit.config.node import Config
from toolkit.config.training_keys import AmpKeys, ParallelKeys
from toolkit.errors import ConfigError
from toolkit.loader.build import build_mix
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.metrics.build import build_metric
from toolkit.runs.description import Location
from toolkit.runtime import ranks
from toolkit.training.tensorboard import require_tensorboard


@dataclass(frozen=True, kw_only=True)
class Options:
    parallel: ParallelKeys
    weights: Location | None = None
    validate: bool = True
    resume: bool = False
    multigrid: bool = False
    train_dali: bool = False
    max_iters: int | None = None
    profiler: str | None = None
    amp: AmpKeys | None = None


def amp_keys(cfg: Config, amp: bool, level: str | None) -> AmpKeys | None:
    if level not in (None, "O1", "O2"):
        raise ConfigError(f"--amp_level is '{level}'. It takes O1 or O2.")
    if level and not amp:
        raise ConfigError("--amp_level has no effect without --amp. Add --amp.")
    return AmpKeys(**{**cfg.get("AMP", {}), **({"level": level} if level else {})}) if amp else None


def parallel_keys(cfg: Config, fleet: bool) -> ParallelKeys:
    keys = ParallelKeys(**cfg.get("PARALLEL", {}))
    if fleet and keys.strategy == "auto":
        raise ConfigError("--fleet and PARALLEL.strategy: auto are two ways to do one thing. Drop one of them.")
    # The sharded and pipeline strategies are fleet's already.
    return keys.model_copy(update={"strategy": "fleet"}) if fleet and keys.strategy == "data_parallel" else keys


def check_options(cfg: Config, options: Options) -> None:
    if not cfg.get("OPTIMIZER"):
        raise ConfigError("Training needs an OPTIMIZER section, and the config has none.")
    if options.max_iters is not None and options.max_iters < 1:
        raise ConfigError(f"--max_iters is {options.max_iters}. Give 1 or more.")
    if options.validate:
        if not cfg.DATASET.get("valid"):
            raise ConfigError("--validate needs DATASET.valid, and the config has none. Add it, or drop --validate.")
        if cfg.get("PIPELINE", {}).get("valid"):
            pipeline_of(cfg, "valid")
        build_metric(cfg.get("METRIC"))
    build_mix(cfg.get("MIX"))
    if cfg.tensorboard:
        require_tensorboard()
    _check_strategy(cfg, options)
    if cfg.to_static and "DEBUG" in cfg:
        raise ConfigError("DEBUG cannot look inside a compiled model. Set to_static: false while debugging.")
    if options.parallel.sync_batch_norm and options.multigrid:
        raise ConfigError("PARALLEL.sync_batch_norm joins the batches that --multigrid splits. Drop one of them.")


def _check_strategy(cfg: Config, options: Options) -> None:
    keys = options.parallel
    if keys.strategy == "auto" and cfg.to_static and options.amp:
        raise ConfigError("to_static compiles PARALLEL.strategy: auto in fp32 only. Drop to_static or --amp.")
    needs_whole_model = {
        "to_static": cfg.to_static,
        "DEBUG": "DEBUG" in cfg,
        "PARALLEL.sync_batch_norm": keys.sync_batch_norm,
    }
    for name, is_set in needs_whole_model.items():
        if is_set and keys.strategy == "pipeline":
            raise ConfigError(
                f"{name} needs the whole model on each rank, and PARALLEL.strategy: pipeline splits it. Drop one of "
                "them, or use sharded."
            )


def check_linear_fit(options: Options) -> None:
    given = {
        "--amp": options.amp,
        "--multigrid": options.multigrid,
        "--fleet": options.parallel.strategy == "fleet",
        f"PARALLEL.strategy: {options.parallel.strategy}": options.parallel.strategy in ("sharded", "pipeline"),
        "--train_dali": options.train_dali,
        "--max_iters": options.max_iters is not None,
        "-p": options.profiler is not None,
    }
    if flag := next((flag for flag, value in given.items() if value), None):
        raise ConfigError(
            f"LINEAR_FIT solves for the last layer in one pass, so {flag} does not apply. Drop it, or train by "
            "gradient descent with -o LINEAR_FIT=null."
        )


def batches_per_update(cfg: Config, batch_size: int) -> int:
    if "GRADIENT_ACCUMULATION" not in cfg:
        return 1
    wanted, step = cfg.GRADIENT_ACCUMULATION.global_batch_size, batch_size * ranks.world_size()
    if wanted % step:
        raise ConfigError(
            f"GRADIENT_ACCUMULATION.global_batch_size is {wanted}, which is not a multiple of the {step} samples of a "
            f"step (batch size {batch_size} on {ranks.world_size()} rank(s)). Use {-(-wanted // step) * step}, or "
            "change DATASET.batch_size."
        )
    return int(wanted // step)


def pipeline_of(cfg: Config, split: str) -> Pipeline:
    if not cfg.get("PIPELINE", {}).get(split):
        remedy = "Add it, or train with --train_dali." if split == "train" and "DALI_LOADER" in cfg else "Add it."
        raise ConfigError(f"The config has no PIPELINE.{split}. {remedy}")
    return build_pipeline(cfg.PIPELINE[split], where=f"PIPELINE.{split}")
