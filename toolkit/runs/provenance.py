"""Where a model comes from: its training data in numbers and fingerprints, its scores, and what made it."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from toolkit import __version__
from toolkit.runs.records import read_record

VERSION = 1
DIGITS = 16  # Of a fingerprint, in hexadecimal.
MOST_FINGERPRINTS = 100_000


class Provenance(BaseModel):
    """It holds no name of a file or a group. It travels in weights and exports, and may come from a stranger."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = VERSION
    reelkit_version: str = __version__
    paddle_version: str = ""
    trained: date = Field(default_factory=date.today)

    samples: NonNegativeInt = 0
    per_class: list[NonNegativeInt] = []
    """By class id."""
    groups: NonNegativeInt | None = None
    recordings: NonNegativeInt | None = None
    seconds: float | None = None
    """Of the recordings."""
    earlier_samples: NonNegativeInt = 0
    """What the models that it started from were trained on."""

    fingerprints: Annotated[str, Field(pattern="^[0-9a-f]*$", max_length=DIGITS * MOST_FINGERPRINTS)] = ""
    """Of the training files, end to end, with those of the models that it started from."""
    complete: bool = True
    """Whether all of those files have one."""
    held_out: list[str] = []
    """The stand-ins for DATASET.held_out."""
    held_out_earlier: NonNegativeInt = 0
    """The validation samples of an update of which it has only descriptors."""

    scores: dict[str, dict[str, float | None]] | None = None
    """The single numbers of `validation`, `estimate` and `events` in summary.json. None until the run has finished."""

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(self.fingerprints[at : at + DIGITS] for at in range(0, len(self.fingerprints), DIGITS))

    def has_seen(self, fingerprints: Sequence[str]) -> np.ndarray:
        return np.array([each in self.known for each in fingerprints], bool)

    def after(self, earlier: "Provenance") -> "Provenance":
        """For a model that has also learned what `earlier` had."""
        known = [*sorted(self.known), *sorted(earlier.known - self.known)]
        changes = {
            "fingerprints": "".join(known[:MOST_FINGERPRINTS]),
            "complete": self.complete and earlier.complete and len(known) <= MOST_FINGERPRINTS,
            "earlier_samples": self.earlier_samples + earlier.samples + earlier.earlier_samples,
        }
        return Provenance(**dict(self.stored(), **changes))

    @classmethod
    def read(cls, stored: Any) -> "Provenance | None":
        return None if stored is None else read_record(cls, stored, VERSION)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
