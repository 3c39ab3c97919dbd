"""The numbers of nodes on which a job can run, and what keeps its training the same on each of them."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.nodes.facts import Facts
from toolkit.runtime.ranks import COMMON_SIZE


@dataclass(kw_only=True)
class Terms:
    """`words` is the ranks' command line. With `shares_folder`, all nodes must see one `folder`."""

    words: list[str]
    nproc: int
    sizes: list[int]
    facts: Facts
    folder: Path
    shares_folder: bool
    timeout: float
    checkpoint: tuple[int, int] = (-1, -1)
    resumable: bool = False
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def is_range(self) -> bool:
        return len(self.sizes) > 1

    def size_for(self, nodes: int) -> int:
        """How many of these nodes can work. It is 0 if they are too few."""
        return max((size for size in self.sizes if size <= nodes), default=0)

    def keep_global_batch(self, cfg: Config, batch_size: int) -> None:
        """Fewer nodes accumulate more steps for an update, so only numbers that divide the global batch are usable."""
        (least, *_, most), step = self.sizes, batch_size * self.nproc
        wanted = cfg.GRADIENT_ACCUMULATION.global_batch_size if "GRADIENT_ACCUMULATION" in cfg else step * most
        if wanted % (unit := step * math.lcm(least, most)):
            raise ConfigError(
                f"--nodes {least}:{most} must keep one global batch, and {wanted} samples do not divide into steps of "
                f"both {step * least} and {step * most}. Add -o GRADIENT_ACCUMULATION.global_batch_size="
                f"{-(-wanted // unit) * unit}, or change the range."
            )
        self.sizes = [size for size in self.sizes if wanted % (step * size) == 0]
        self.words = [*self.words, "-o", f"GRADIENT_ACCUMULATION.global_batch_size={wanted}"]
        self.variables[COMMON_SIZE] = str(self.nproc * math.lcm(*self.sizes))
        self.resumable = True
