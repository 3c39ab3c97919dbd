"""LINEAR_FIT: run the network once over the training set, and solve for its last layer."""

import logging
import math
import time
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import paddle
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataError
from toolkit.fitting.ending import end_fit, training_row
from toolkit.fitting.start import training_set
from toolkit.inference.engine import FEWEST_VIEWS_AT_ONCE, eager_engine
from toolkit.inference.evaluate import batch_size_of, evaluate
from toolkit.loader.batch import Batch, Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.splits import check_unreadable
from toolkit.modeling.build import build_model
from toolkit.modeling.contract import Classifier
from toolkit.modeling.two_stream import RecognizerTwoStream
from toolkit.modeling.weights.load import load_weights
from toolkit.modeling.weights.state import state_arrays
from toolkit.runs.description import Description, Location
from toolkit.runs.folder import RunFolder
from toolkit.runs.result import Result
from toolkit.runtime.log import printable
from toolkit.solver.ridge import Choice, fit_classifier, in_turns
from toolkit.target import Target
from toolkit.training.noting import provenance_of
from toolkit.training.thresholds import check_alarms

log = logging.getLogger(__name__)

_MOST_DEVIATIONS = 4000  # Frames, for each stream.


@dataclass
class _Features:
    """One pass over the training set: each readable sample's features, and how some frames differ from their clip's."""

    by_sample: dict[int, np.ndarray] = field(default_factory=dict)
    deviations: list[list[np.ndarray]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    @property
    def tried(self) -> int:
        return len(self.by_sample) + len(self.failures)

    def add(self, indices: np.ndarray, streams: list[np.ndarray]) -> None:
        means = [frames.mean(axis=1, keepdims=True) for frames in streams]
        if len(self.by_sample) * max(frames.shape[1] for frames in streams) < _MOST_DEVIATIONS:
            self.deviations.append([np.concatenate(frames - mean) for frames, mean in zip(streams, means, strict=True)])
        self.by_sample.update(zip(indices.tolist(), np.concatenate(means, axis=2)[:, 0], strict=True))


def fit_last_layer(
    cfg: Config, target: Target, train: Dataset, valid: Dataset | None, weights: Location | None, deadline: float
) -> Result:
    """To meet the `deadline`, it leaves out the mirror images and then samples, and records that in config.yaml."""
    check_alarms(cfg, target, train, holds_out=valid is not None)
    model = _starting_model(cfg, weights)
    engine = eager_engine(model, target, train.pipeline)
    with RunFolder(Description.of_run(cfg, target)) as folder:
        started = time.monotonic()
        passes, keys = _training_features(model, cfg, train, deadline, still_to_come=len(valid or ()))
        folder.describe(Description.of_run(cfg, target, {"LINEAR_FIT": keys}))
        row = _fit(model, passes, train.labels)
        folder.checkpoints.save_best(state_arrays(model), epoch=1)
        evaluation = evaluate(engine, cfg, valid, split="valid") if valid else None
        used, failures = len(passes[0].by_sample), passes[0].failures
        splits, source = (train, valid), provenance_of(cfg, train.samples, weights)
        return end_fit(
            folder, splits, evaluation, row, started=started, used=used, unreadable=failures, provenance=source
        )


def _starting_model(cfg: Config, weights: Location | None) -> Classifier:
    paddle.seed(cfg.seed)
    model = build_model(cfg.MODEL, pretrained=not weights)
    if weights:
        load_weights(model, weights, replace_classifier=True)
    if [value.ndim for value in _last_layer(model)] != [2, 1]:
        raise ConfigError("LINEAR_FIT needs a model that ends in a linear layer with a bias. Remove the section.")
    return model


def _last_layer(model: Classifier) -> list[paddle.Tensor]:
    state = model.state_dict()
    return [state[name] for name in model.classifier_names()]


def _training_features(
    model: Classifier, cfg: Config, train: Dataset, deadline: float, still_to_come: int
) -> tuple[list[_Features], Config]:
    keys, started = cfg.LINEAR_FIT.copy(), time.monotonic()
    wanted = in_turns(train.labels, np.random.default_rng(cfg.seed))[: keys.get("samples")]
    plain = _embed(model, cfg, train, wanted, deadline, still_to_come)
    if plain.tried < len(wanted):
        log.warning("Time is short, so the fit uses %d of the %d training samples.", plain.tried, len(train))
        keys.samples = plain.tried
    spent = time.monotonic() - started
    if keys.mirror and time.monotonic() + spent * (1 + still_to_come / plain.tried) > deadline:
        log.info("There is no time to try mirror images.")
        keys.mirror = False
    if not keys.mirror:
        return [plain], keys
    mirrored = training_set(cfg, Target.of(train.class_names, multi_label=train.labels.ndim == 2), mirrored=True)
    return [plain, _embed(model, cfg, mirrored, np.array(list(plain.by_sample)), math.inf, 0)], keys


def _embed(
    model: Classifier, cfg: Config, dataset: Dataset, indices: np.ndarray, deadline: float, still_to_come: int
) -> _Features:
    """It stops early when `still_to_come` more samples would only just be done by the deadline."""
    found, started = _Features(), time.monotonic()
    batch_size, fewest = batch_size_of(cfg, "valid"), 2 * len(np.unique(dataset.labels))
    loader = build_dataloader(dataset.take(indices), batch_size, cfg.DATASET.num_workers)
    with closing(loader), tqdm(desc="features", total=len(indices), leave=False, disable=None) as bar:
        for batch in loader:
            if len(batch):
                found.add(indices[batch.indices], _streams(model, batch, max(batch_size, FEWEST_VIEWS_AT_ONCE)))
            for failure in batch.failures:
                log.warning("Skipped %s: %s", printable(failure.path), printable(failure.reason))
            found.failures += batch.failures
            check_unreadable(cfg, found.failures, len(dataset), "train")
            bar.update(found.tried - bar.n)
            now = time.monotonic()
            if len(found.by_sample) >= fewest and now + (now - started) / found.tried * still_to_come > deadline:
                break
    if not found.by_sample:
        raise DataError(f"None of the {found.tried} training samples can be read. Run --check to see why.")
    return found


def _streams(model: Classifier, batch: Batch, at_once: int) -> list[np.ndarray]:
    """`[samples, views and frames, D]` for each of the model's streams."""
    embed = model.embed_frames if isinstance(model, RecognizerTwoStream) else lambda inputs: [model.embed(inputs)]
    with paddle.no_grad():
        chunks = [[stream.numpy() for stream in embed(inputs)] for inputs, _ in batch.view_chunks(at_once)]
    return [np.concatenate(parts).reshape(len(batch), -1, parts[0].shape[-1]) for parts in zip(*chunks, strict=True)]


def _fit(model: Classifier, passes: list[_Features], all_labels: np.ndarray) -> dict[str, float]:
    indices = list(passes[-1].by_sample)
    features, labels = (
        np.array([[found.by_sample[index] for found in passes] for index in indices]),
        all_labels[indices],
    )
    streams = model.streams if isinstance(model, RecognizerTwoStream) else {"features": features.shape[-1]}
    deviations = dict(zip(streams, map(np.concatenate, zip(*passes[0].deviations, strict=True)), strict=True))
    classifier = fit_classifier(features, labels, model.num_classes, streams, deviations)
    for value, array in zip(_last_layer(model), (classifier.weight, classifier.bias), strict=True):
        value.set_value(array)
    _explain(classifier.choice, tried_mirrors=len(passes) > 1)
    return training_row(features[:, 0] @ classifier.weight + classifier.bias, labels)


def _explain(choice: Choice, tried_mirrors: bool) -> None:
    if choice.accuracy is None:
        log.warning("No class has two training samples, so the probabilities are not calibrated.")
        return
    findings = [f"{choice.accuracy:.0%} are classified right"]
    if len(choice.shares) > 1:
        findings.append("the best mix is " + " and ".join(f"{s:.0%} {name}" for name, s in choice.shares.items()))
    if tried_mirrors:
        findings.append("mirror images help" if choice.mirrors else "mirror images do not help, and are left out")
    log.info("Leaving each training sample out in turn: %s.", "; ".join(findings))
