"""Chooses a run's plan. Nothing here reads data or loads Paddle."""

import logging
from dataclasses import dataclass

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.runtime import ranks
from toolkit.solver.growing import growing_plan
from toolkit.solver.multigrid import cycling_plan
from toolkit.solver.plan import Plan, Shape, plain_plan
from toolkit.training.options import pipeline_of

log = logging.getLogger(__name__)

FEWEST_SAMPLES_FOR_CYCLES = 20_000
_FEWEST_UPDATES_AN_EPOCH = 16


@dataclass(frozen=True)
class Plans:
    """What a config may run, before its data is known. `cycles` is None without --multigrid."""

    plain: Plan
    cycles: Plan | None
    stated: bool
    """Whether the config has a MULTIGRID section, which asks for the cycles on any data."""
    frame_multiple: int

    def growing(self, updates_per_epoch: int) -> Plan:
        return growing_plan(self.plain, updates_per_epoch, self.frame_multiple)

    def for_data(self, samples: int, group: int, resumed: str | None = None) -> Plan:
        """An epoch has `samples`, and `group` batches make an update. A `resumed` run keeps its kind of plan."""
        if self.cycles is None:
            return self.plain
        largest = max(shape.batch_size for phase in self.cycles.phases for shape in phase.cycle)
        largest *= ranks.world_size() * group
        are_enough = samples >= _FEWEST_UPDATES_AN_EPOCH * largest
        suits = self.stated or (are_enough and samples >= FEWEST_SAMPLES_FOR_CYCLES)
        if resumed == "cycles" if resumed else suits:
            if not are_enough:
                log.warning(
                    "--multigrid plans updates of up to %d samples, but an epoch has %d. With so few updates, expect "
                    "lower accuracy than from plain training. A new run without MULTIGRID fits its plan to the data.",
                    *(largest, samples),
                )
            return self.cycles
        update = self.plain.phases[-1].batch_size * ranks.world_size() * group
        plan = self.growing(max(samples // update, 1))
        if plan is self.plain:
            log.warning("--multigrid cannot help a run this short or clips this small, so the training is plain.")
        return plan


def plans_of(cfg: Config, *, multigrid: bool, train_dali: bool) -> Plans:
    size: tuple[int, int] | None
    if train_dali and (dali := cfg.get("DALI_LOADER")):
        batch_size, frames, size, multiple = dali.batch_size, dali.num_seg * dali.seglen, (dali.target_size,) * 2, 1
    else:
        pipeline = pipeline_of(cfg, "train")
        batch_size, frames, size = cfg.DATASET.batch_size, pipeline.frames, pipeline.size
        if multigrid and pipeline.reads:
            raise ConfigError(f"--multigrid varies the size of pictures, and this model takes {pipeline.reads.kind}.")
        multiple = pipeline.layout.slow_alpha or 1
    if multigrid and (not frames or not size or size[0] != size[1]):
        raise ConfigError("--multigrid needs PIPELINE.train to end in a square crop, such as RandomCrop.")
    plain = plain_plan(cfg, Shape(batch_size, frames, size[0] if size else 0))
    cycles = cycling_plan(cfg, plain, multiple) if multigrid else None
    return Plans(plain, cycles, bool(cfg.get("MULTIGRID")), multiple)
