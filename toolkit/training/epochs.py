"""What each epoch consists of: its batches, their grouping into updates, and the learning rates."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.loader.batch import Batch
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import Loader
from toolkit.loader.splits import open_split
from toolkit.runs.checkpoints import TrainingState
from toolkit.runtime import ranks
from toolkit.solver.plan import Phase
from toolkit.target import Target
from toolkit.training.planning import Plans


class Step(NamedTuple):
    """`samples` is of all ranks and includes the unreadable, so that it is known without asking anyone."""

    number: int
    batch_size: int
    samples: int


class Update(NamedTuple):
    steps: list[Step]
    rate: float

    @property
    def samples(self) -> int:
        return sum(step.samples for step in self.steps)


def open_training_set(cfg: Config, target: Target, dali: bool) -> Dataset:
    if dali:
        from toolkit.loader.dali import dali_dataset

        return dali_dataset(cfg, target)
    return open_split(cfg, "train", target)


def open_loader(cfg: Config, dataset: Dataset, dali: bool) -> Loader:
    if dali:
        from toolkit.loader.dali import build_dali_loader

        return build_dali_loader(cfg, ranks.rank(), ranks.world_size(), dataset)
    return build_dataloader(
        dataset,
        cfg.DATASET.batch_size,
        cfg.DATASET.num_workers,
        shuffle=True,
        drop_last=True,
        mix=cfg.get("MIX"),
        rank=ranks.rank(),
        world_size=ranks.world_size(),
        seed=cfg.seed,
        epoch_size=cfg.get("epoch_size"),
    )


class Epochs:
    def __init__(
        self, cfg: Config, plans: Plans, loader: Loader, *, group: int, limit: int | None, resumed: TrainingState | None
    ) -> None:
        """`group` batches make an update, and an epoch has at most `limit` batches."""
        self.loader, self.multigrid, self.group = loader, plans.cycles is not None, group
        self.samples = min(len(loader.dataset), cfg.get("epoch_size") or len(loader.dataset))
        # A state that names no plan is from a release that had only the cycles.
        kind = resumed.extra.get("plan", "cycles") if resumed else None
        self.plan = plans.for_data(self.samples, group, kind)
        self.varies = self.plan.kind != "plain"
        counts = {phase.end: loader.steps(phase.cycle if self.varies else None) for phase in self.plan.phases}
        self._steps = {end: min(count, limit or count) for end, count in counts.items()}
        if common := ranks.common_size():  # On any number of nodes, an epoch must end after the same samples.
            if self.samples < (least := self.plan.phases[-1].batch_size * common):
                raise ConfigError(
                    f"This range of nodes needs at least {least} samples in an epoch, and there are {self.samples}. "
                    "Lower DATASET.batch_size, or the range."
                )
            self._steps = dict.fromkeys(counts, self.samples // least * common // ranks.world_size())

    def __len__(self) -> int:
        return self.plan.epochs

    def __getitem__(self, number: int) -> "Epoch":
        phase = self.plan.phase_at(number)
        return Epoch(self, number, phase, self._steps[phase.end])

    def steps_before(self, number: int) -> int:
        return sum(self[earlier].steps for earlier in range(min(number, len(self))))

    def paths(self, batch: Batch) -> list[str]:
        return [str(self.loader.dataset.path(int(index))) for index in batch.indices]


@dataclass(frozen=True)
class Epoch:
    run: Epochs
    number: int
    phase: Phase
    steps: int

    @property
    def is_last(self) -> bool:
        return self.number == len(self.run) - 1

    def batches(self, start: int) -> Generator[Batch, None, None]:
        cycle = self.phase.cycle if self.run.varies else None
        yield from self.run.loader.epoch(self.number, start=start, limit=self.steps, cycle=cycle)

    def updates(self, start: int) -> Iterator[Update]:
        """The last update may have fewer steps than the others."""
        for first in range(start, self.steps, self.run.group):
            steps = [self._step(number) for number in range(first, min(first + self.run.group, self.steps))]
            yield Update(steps, self.run.plan.schedule.at(self.number, first, self.steps))

    def fingerprint(self) -> list[int]:
        """While these stay the same, a step number stands for the same samples."""
        return [self.run.samples, self.steps, self.run.group, self.phase.batch_size * ranks.world_size()]

    def step_like(self, step: int, fingerprint: list[int]) -> int | None:
        """The step here that follows the same updates as `step` did under that fingerprint, if there is one.

        With other ranks or another batch size, there is one if updates and epochs still have as many samples.
        """
        if fingerprint == (own := self.fingerprint()):
            return step
        theirs, ours = ([total, steps * size, group * size] for total, steps, group, size in (fingerprint, own))
        return step * fingerprint[-1] // own[-1] if theirs == ours and not self.run.varies else None

    def metrics(self) -> dict[str, float]:
        shape = {"frames": self.phase.frames, "crop": self.phase.crop, "batch_size": self.phase.batch_size}
        return {"lr": self.run.plan.schedule.at(self.number, 0, self.steps), **(shape if self.run.multigrid else {})}

    def _step(self, number: int) -> Step:
        batch_size = self.phase.cycle[number % len(self.phase.cycle)].batch_size
        return Step(number, batch_size, min(batch_size * ranks.world_size(), self.run.samples))
