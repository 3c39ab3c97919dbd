"""--dry_run: what a run would do, without reading data or weights."""

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.config.write import config_text
from toolkit.loader.build import build_mix
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.registry import BACKBONES, HEADS, RECOGNIZERS, TASKS
from toolkit.runtime.device import choose_device
from toolkit.training.planning import FEWEST_SAMPLES_FOR_CYCLES, plans_of

_RATES_SHOWN = 8


@TASKS.register()
def dry_run(cfg: Config, multigrid: bool = False, train_dali: bool = False) -> str:
    """The config, and the rest as comments, so that the text is itself a config."""
    cfg = checked(cfg)
    build_mix(cfg.get("MIX"))
    notes = [*_pipelines(cfg), *_schedule(cfg, multigrid, train_dali or "train" not in cfg.get("PIPELINE", {}))]
    return "\n".join([config_text(cfg), *(f"# {line}" for line in [_model(cfg), *notes])])


def _model(cfg: Config) -> str:
    choose_device()
    import paddle

    from toolkit.modeling.build import build_model
    from toolkit.training.batch_norm import statistics

    # Counting the weights needs no memory for them, but a user's constructor may read their values.
    all_ours = all(table.is_built_in(name) for table in (BACKBONES, HEADS, RECOGNIZERS) for name in table.names())
    with paddle.LazyGuard() if all_ours else nullcontext():
        model = build_model(cfg.MODEL, pretrained=False)
    sizes = [(math.prod(parameter.shape), parameter.trainable) for parameter in model.parameters()]
    # Paddle lists BatchNorm's running statistics among the parameters.
    running = sum(math.prod(value.shape) for value in statistics(model.state_dict()).values())
    total, trainable = sum(size for size, _ in sizes) - running, sum(size for size, learns in sizes if learns)
    return f"Model: {total:,} parameters ({trainable:,} trainable), {model.num_classes} classes"


def _pipelines(cfg: Config) -> Iterator[str]:
    for split in SPLITS:
        if stages := cfg.get("PIPELINE", {}).get(split):
            yield f"Pipeline for {split}:"
            yield from (f"  {line}" for line in build_pipeline(stages, where=f"PIPELINE.{split}").describe())


def _schedule(cfg: Config, multigrid: bool, train_dali: bool) -> Iterator[str]:
    if "LINEAR_FIT" in cfg:
        yield "Schedule: one pass over the training set, then a linear fit of the last layer"
    elif "OPTIMIZER" in cfg and (not train_dali or "DALI_LOADER" in cfg or "train" in cfg.get("PIPELINE", {})):
        plans = plans_of(cfg, multigrid=multigrid, train_dali=train_dali)
        plan = plans.cycles or plans.plain
        if plans.cycles and not plans.stated:
            yield f"On fewer than {FEWEST_SAMPLES_FOR_CYCLES:,} samples, unless the last phase has too few updates:"
            yield from (f"  {line}" for line in plans.growing(sys.maxsize).describe())
            yield "On more, if every epoch still has enough updates:"
        yield f"Schedule: {plan.epochs} epoch(s) of {cfg.OPTIMIZER.name}"
        yield from (f"  {line}" for line in plan.describe() if multigrid)
        for epoch in sorted({step * (plan.epochs - 1) // (_RATES_SHOWN - 1) for step in range(_RATES_SHOWN)}):
            yield f"  epoch {epoch + 1}: learning rate {plan.schedule.at(epoch, 0, 1):.6g}"
