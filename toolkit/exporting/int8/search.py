"""Quantises as many layers as leave the float graph's answers as they are."""

import logging
import math
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from toolkit.errors import JobError
from toolkit.exporting.int8.quantiser import Quantiser
from toolkit.inference.engine import Engine
from toolkit.inference.runners import Outputs, Runner, onnx_runner
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.runs.exports import Quantisation
from toolkit.runtime.files import replace_file
from toolkit.target import Target

log = logging.getLogger(__name__)

LEAST_AGREEMENT = 0.98
_LEAST_COSINE = 0.99
_SHARES_IN_FLOAT = (0, 0.1, 0.25, 0.5, 0.75)
_ENOUGH_TO_CHECK = 50
_RISK = 0.05
_MOST_VIEWS = 48


def quantise(
    graph: Path,
    engine_over: Callable[[Runner], Engine],
    inputs: Inputs,
    calibrating: Iterable[np.ndarray],
    checking: Iterable[np.ndarray],
) -> Quantisation:
    """Replaces the float `graph`, which `engine_over` makes a whole model of. Too little agreement is a JobError."""

    def answers(run: Runner, clips: Iterable[np.ndarray]) -> np.ndarray:
        engine = engine_over(run)
        return np.concatenate([engine.probabilities(clip[None], inputs) for clip in clips])

    in_float = onnx_runner(graph, on_cpu=True)
    log.info("Running the float graph on the samples.")
    recorder = _Recorder(in_float)
    calibrated_on, expected = len(answers(recorder, calibrating)), answers(in_float, checking)
    quantiser, target = Quantiser(graph, recorder.views), engine_over(in_float).target
    layers, candidate = quantiser.layers, graph.with_suffix(".int8")
    counts = sorted({min(math.ceil(share * len(layers)), max(len(layers) - 1, 0)) for share in _SHARES_IN_FLOAT})
    checks = 0
    for kept in counts:
        if layers:
            log.info(
                "Quantising %d of %d layers, calibrated on %d samples.", len(layers) - kept, len(layers), calibrated_on
            )
            quantiser.write(candidate, layers[kept:])
        else:
            log.warning("This model has no convolution or transformer to quantise, so all of it stays in float32.")
            shutil.copyfile(graph, candidate)
        run = onnx_runner(candidate, on_cpu=True)
        cosine = _mean_cosine([run(view[None, None]).features[0] for view in recorder.views], recorder.features)
        if cosine < _LEAST_COSINE and kept != counts[-1]:
            log.info("The features' cosine to the float ones is only %.3f.", cosine)
            continue
        found, checks = answers(run, checking), checks + 1
        same = agreeing(target, found, expected)
        verdict = f"agrees with the float model on {same.sum()} of {len(same)} other samples ({same.mean():.1%})"
        log.info("The INT8 graph %s.", verdict)
        if same.mean() >= LEAST_AGREEMENT:
            break
    else:
        raise JobError(
            f"With {kept} of {len(layers)} layers kept in float, the INT8 graph {verdict}, and {LEAST_AGREEMENT:.0%} "
            "is needed. The model may be close to a tie on many samples. Export with --precision float32."
        )
    if cosine < _LEAST_COSINE:
        log.warning(
            "The INT8 graph's features have a cosine of only %.3f to the float ones, so its scores differ too.", cosine
        )
    low = lowest_agreement(same, checks)
    shown = f"{len(same)} samples show only that it agrees on at least {math.floor(100 * low)}% of others like them"
    if len(same) < _ENOUGH_TO_CHECK:
        log.warning("%s. Give more with --data.", shown)
    elif low < LEAST_AGREEMENT:
        log.info("%s.", shown)
    replace_file(candidate, graph)
    return Quantisation(
        agreement=same.mean(),
        agreement_low=low,
        checked_on=len(same),
        calibrated_on=calibrated_on,
        largest_difference=np.abs(found - expected).max(),
        feature_cosine=cosine,
        int8_layers=len(layers) - kept,
        float_layers=kept,
        weight_bits=quantiser.weight_bits,
    )


def agreeing(target: Target, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each sample, whether it gets the same answer: its class or all its labels, and the same alarms."""
    same = (target.decide(found) == target.decide(expected)).reshape(len(found), -1).all(axis=1)
    if target.cutoffs is not None:
        same &= np.equal(found >= target.cutoffs, expected >= target.cutoffs).all(axis=1)
    return np.asarray(same & np.isfinite(found).all(axis=1))


def lowest_agreement(same: np.ndarray, checks: int) -> float:
    """Clopper and Pearson's lower bound, for the last of several `checks` on the same samples.

    Each check takes half of the risk that is left, so the bound holds whichever of them is the first to pass.
    """
    return float(stats.beta.ppf(_RISK / 2**checks, same.sum(), len(same) - same.sum() + 1)) if same.any() else 0.0


class _Recorder:
    """A runner that keeps an even choice of the views that it is given, with their features."""

    def __init__(self, run: Runner) -> None:
        self._run, self._seen, self._rng = run, 0, np.random.default_rng(0)
        self.views: list[np.ndarray] = []
        self.features: list[np.ndarray] = []

    def __call__(self, clips: np.ndarray) -> Outputs:
        outputs = self._run(clips)
        for (view,), features in zip(clips, outputs.features, strict=True):
            self._seen += 1
            place = len(self.views) if len(self.views) < _MOST_VIEWS else int(self._rng.integers(self._seen))
            if place < _MOST_VIEWS:
                self.views[place : place + 1], self.features[place : place + 1] = [view.copy()], [features]
        return outputs


def _mean_cosine(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """By the distance between their directions, so that two vectors of zeros are alike."""
    ours, theirs = (
        rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
        for rows in (np.array(found, float), np.array(expected, float))
    )
    return float(1 - np.square(ours - theirs).sum(axis=1).mean() / 2)
