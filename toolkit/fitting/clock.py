"""What work will cost, against a deadline."""

import logging
import time
from collections.abc import Sequence

from toolkit.errors import WeightsError
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.gathering import Gathering
from toolkit.modeling.weights.locate import locate
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.device import choose_device

log = logging.getLogger(__name__)

CLOSING_SECONDS = 4  # Building the model, saving it and drawing the report.
SOLVING_SECONDS_A_LANDMARK = 0.007
_SAVING_SECONDS = 1  # For each network.
_GFLOPS_A_CORE, _GFLOPS_OF_A_GPU = 50, 2000


class Deadline:
    """When the work must end, how fast this machine may be, and which networks it can have."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self.flops = 1e9 * (_GFLOPS_A_CORE * usable_cores() if choose_device() == "cpu" else _GFLOPS_OF_A_GPU)
        self._fetched: set[str] = set()
        self.missing: set[str | None] = set()
        """The networks that the hub did not give."""

    def left(self) -> float:
        return self._deadline - time.monotonic()

    def lacks(self, descriptor: Descriptor) -> bool:
        return isinstance(descriptor, NetworkDescriptor) and descriptor.pretrained in self.missing

    def fetch(self, descriptor: Descriptor) -> bool:
        """Whether its weights are at hand. A download is paid once, so the clock stops for it."""
        name = descriptor.pretrained if isinstance(descriptor, NetworkDescriptor) else None
        if name and name not in self._fetched:
            self._fetched.add(name)
            asked = time.monotonic()
            try:
                locate(name)
                self._deadline += time.monotonic() - asked
            except WeightsError as error:
                log.debug("%s", error)
                log.warning("%s cannot be downloaded from the Hugging Face hub, so the fit goes on without it.", name)
                self.missing.add(name)
        return not self.lacks(descriptor)


class Clock(Deadline):
    def __init__(self, gathering: Gathering, validation: int, deadline: float) -> None:
        super().__init__(deadline - CLOSING_SECONDS - SOLVING_SECONDS_A_LANDMARK * len(gathering.landmarks))
        self._gathering, self._validation = gathering, validation

    def seconds(self, descriptors: Sequence[Descriptor]) -> float:
        """To read and describe one sample. A network that has not run yet is judged by its arithmetic."""
        describer = self._gathering.describer
        seconds = describer.seconds() or 0.0
        for each in descriptors:
            guess = each.gflops * 1e9 / self.flops if isinstance(each, NetworkDescriptor) else 0.0
            seconds += describer.seconds(each) or guess
        return seconds

    def spare(self, descriptors: Sequence[Descriptor], all_samples: bool = True, haste: float = 1) -> float:
        """The seconds left if the validation set, and the samples beyond the landmarks, get these descriptors."""
        later = self._validation + len(self._gathering.others) * all_samples
        comparing = 2 * len(self._gathering.landmarks) * sum(each.width for each in descriptors) / self.flops
        saving = _SAVING_SECONDS * sum(isinstance(each, NetworkDescriptor) for each in descriptors)
        return self.left() - later * (self.seconds(descriptors) + comparing) / haste - saving
