"""Compares a written graph, run in a fresh process, with the eager model."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toolkit.errors import JobError, WeightsError
from toolkit.exporting.child import TRIAL_INPUTS, TRIAL_OUTPUTS, in_fresh_process, run_trial
from toolkit.inference.engine import Engine
from toolkit.inference.runners import Outputs
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.runs.exports import Format

PROBABILITY_TOLERANCE = 1e-3
# A saturated softmax hides a wrong graph, so scores and features must also agree, to this share of their range.
_RELATIVE_TOLERANCE = 5e-3
_NEGLIGIBLE = 1e-6
_SECONDS_TO_START = 300
_SLOWEST_AGAINST_EAGER = 20


class Trial:
    """Batches of raw views, and what the eager engine makes of them."""

    def __init__(self, eager: Engine, inputs: Inputs, batches: Sequence[np.ndarray]) -> None:
        start, self.dtype = time.monotonic(), batches[0].dtype.name
        self._batches, self._expected = batches, [eager.outputs(batch, inputs) for batch in batches]
        self._seconds = _SECONDS_TO_START + _SLOWEST_AGAINST_EAGER * (time.monotonic() - start)
        if not all(np.isfinite(outputs.probabilities).all() for outputs in self._expected):
            raise WeightsError("The model's scores are NaN or infinite. Check that the weights' run did not diverge.")

    def check(self, folder: Path, format: Format, onednn: bool = False) -> float:
        """The largest difference in probability. A graph that fails or disagrees is a JobError."""
        np.savez(folder / TRIAL_INPUTS, *self._batches)
        try:
            in_fresh_process(run_trial, folder, format, onednn, seconds=self._seconds)
        except JobError as error:
            raise JobError(f"The {format} graph does not run; {error}") from error
        differences = []
        for number, expected in enumerate(self._expected):
            with np.load(folder / TRIAL_OUTPUTS.format(number)) as found:
                differences.append(compare(Outputs(*found.values()), expected, format))
        return max(differences)


def compare(found: Outputs, expected: Outputs, format: Format) -> float:
    for name, theirs, ours in zip(Outputs._fields, found, expected, strict=True):
        problem = f"The {format} graph disagrees with the model: its {name}"
        if theirs.shape != ours.shape:
            raise JobError(f"{problem} have the shape {list(theirs.shape)}, not {list(ours.shape)}.")
        relative = _RELATIVE_TOLERANCE * np.abs(ours).max() + _NEGLIGIBLE
        allowed = PROBABILITY_TOLERANCE if name == "probabilities" else relative
        if not (difference := np.abs(theirs - ours).max()) <= allowed:
            raise JobError(f"{problem} differ by {difference:.2g}, and {allowed:.2g} is allowed.")
    return float(np.abs(found.probabilities - expected.probabilities).max())
