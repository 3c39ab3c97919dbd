"""What a finished run gives back, and keeps in `summary.json`."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolkit.runtime.files import atomic_write

SUMMARY, SUMMARY_VERSION = "summary.json", 1


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `fit` and `train_model` return.

    Attributes:
        weights: The best weights.
        report: The run's `report.html`.
        config: The `config.yaml` that repeats the run.
        recipe: The model, in words.
        samples: How many training and validation samples were `found`, and how many were `used`.
        validation: `samples`, `top1`, its 95% interval `low` to `high`, and `loss`. None without validation.
            With several labels, `map` takes the place of `top1`, here and in `estimate`.
        estimate: After a fit, the accuracy that cross-validation on the training set expects.
        events: For time ranges, the figures of `--test` on the held-out recordings that the events were tuned on.
        thresholds: For each class that has one, its `threshold`, and its `recall` and `false_alarms` on the held-out
            samples that it was chosen from.
        comparison: What `compare` gives, on the validation samples, against the run that this one displaced.
        example: The path of a sample to try the model on.
        cautions: Sentences that say why the model should not be trusted yet, such as a class that it mostly misses.
    """

    weights: Path
    report: Path
    config: Path
    recipe: str
    samples: dict[str, int]
    validation: dict[str, Any] | None = None
    estimate: dict[str, Any] | None = None
    events: dict[str, Any] | None = None
    thresholds: dict[str, dict[str, Any]] | None = None
    comparison: dict[str, Any] | None = None
    example: str = ""
    cautions: Sequence[str] = ()

    def scores(self) -> dict[str, dict[str, float | None]]:
        """The single numbers, which travel with the model."""
        parts = {"validation": self.validation, "estimate": self.estimate, "events": self.events}
        return {
            part: {key: float(n) for key, n in figures.items() if isinstance(n, int | float) and math.isfinite(n)}
            for part, figures in parts.items()
            if figures
        }

    def write_summary(self) -> None:
        values = {"version": SUMMARY_VERSION, "weights": str(self.weights.absolute()), "recipe": self.recipe}
        values |= {"samples": self.samples, "validation": self.validation, "cautions": list(self.cautions)}
        values |= {"events": self.events} if self.events else {}
        values |= {"thresholds": self.thresholds} if self.thresholds else {}
        _write(self.config.with_name(SUMMARY), values | ({"estimate": self.estimate} if self.estimate else {}))


def read_summary(folder: Path) -> dict[str, Any] | None:
    """None if there is none, or if the file of that name is the user's own."""
    with suppress(OSError, ValueError):
        values = json.loads((folder / SUMMARY).read_bytes())
        if (
            isinstance(values, dict)
            and {"version", "recipe"} <= values.keys()
            and isinstance(values.get("weights"), str)
        ):
            return values
    return None


def repoint_summary(folder: Path) -> None:
    """After a run has moved to `folder`, its summary must not name the weights that take their place."""
    if values := read_summary(folder):
        _write(folder / SUMMARY, values | {"weights": str(folder.absolute() / Path(values["weights"]).name)})


def _write(path: Path, values: dict[str, Any]) -> None:
    with atomic_write(path, "w") as file:
        file.write(json.dumps(values, indent=2) + "\n")
