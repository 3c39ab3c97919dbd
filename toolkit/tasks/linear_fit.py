"""LINEAR_FIT: run the network once over the training set, and solve for its last layer."""

import logging
import math
import time
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.config.write import write_config
from toolkit.errors import ConfigError
from toolkit.loader.batch import Failure
from toolkit.loader.build import build_dataloader
from toolkit.loader.dataset import Dataset
from toolkit.loader.subset import subset
from toolkit.modeling.build import build_model
from toolkit.modeling.weights.load import load_weights
from toolkit.modeling.weights.state import state_arrays
from toolkit.runtime.log import printable
from toolkit.solver.ridge import Choice, fit_classifier, in_turns, log_loss
from toolkit.tasks.checkpoints import Checkpoints
from toolkit.tasks.data import check_unreadable, open_split, settle_classes
from toolkit.tasks.evaluate import batch_size_of, evaluate, views_at_once
from toolkit.tasks.report.training import write_training_report
from toolkit.tasks.run_folder import RunFolder

log = logging.getLogger(__name__)

Features = dict[int, np.ndarray]


def fit_model(cfg: Config, weights: Any = None, validate: bool = True, seconds: float = math.inf) -> None:
    """If `seconds` will not do, it leaves out the mirror images and then samples, and records that in the config."""
    deadline = time.monotonic() + seconds
    model = _starting_model(cfg, weights)
    settle_classes(cfg)
    train, valid = _training_set(cfg, mirrored=False), open_split(cfg, "valid") if validate else None
    model.check_clip_frames(train.pipeline.frames)
    with RunFolder(cfg) as folder:
        started = time.monotonic()
        features, labels = _training_features(model, cfg, train, deadline, still_to_come=len(valid or ()))
        write_config(cfg, Path(cfg.output_dir, "config.yaml"))
        row = _fit(model, features, labels)
        row["samples_per_second"] = len(labels) / (time.monotonic() - started)
        checkpoints = Checkpoints(cfg)
        checkpoints.save_best(state_arrays(model), epoch=1)
        evaluation = evaluate(model, cfg, valid, split="valid") if valid else None
        scores = {"val_top1": evaluation.top1, "val_loss": evaluation.loss} if evaluation else {}
        folder.log_epoch({"epoch": 1, "lr": 0.0, **row, "seconds": time.monotonic() - started, **scores})
        write_training_report(cfg, train, evaluation, valid)
    score = f" (validation top-1 {evaluation.top1:.1%})" if evaluation else ""
    print(f"Best weights: {checkpoints.best_path}{score}")


def _starting_model(cfg: Config, weights: Any) -> Any:
    paddle.seed(cfg.seed)
    model = build_model(cfg.MODEL, pretrained=not weights)
    if weights:
        load_weights(model, weights, replace_classifier=True)
    if not hasattr(model, "embed") or [value.ndim for value in _last_layer(model)] != [2, 1]:
        raise ConfigError("LINEAR_FIT needs a model that ends in a linear layer with a bias. Remove the section.")
    model.eval()
    return model


def _last_layer(model: Any) -> list[paddle.Tensor]:
    state = model.state_dict()
    return [state[name] for name in model.classifier_names()]


def _training_set(cfg: Config, mirrored: bool) -> Dataset:
    """The training samples as evaluation would show them, since those are the features that the fit must suit."""
    shown = deepcopy(cfg)
    pipelines = shown.get("PIPELINE") or {}
    if "train" in shown.DATASET and (stages := pipelines.get("valid") or pipelines.get("test")):
        shown.DATASET.train.test_mode = True
        flip = [Config(RandomFlip={"p": 1})] if mirrored else []
        pipelines["train"] = Config(stages, transform=flip + stages.get("transform", []))
    return open_split(shown, "train")


def _training_features(
    model: Any, cfg: Config, train: Dataset, deadline: float, still_to_come: int
) -> tuple[np.ndarray, np.ndarray]:
    keys, started = cfg.LINEAR_FIT, time.monotonic()
    wanted = in_turns(train.labels, np.random.default_rng(cfg.seed))[: keys.get("samples")]
    plain, read = _embed(model, cfg, train, wanted, deadline, still_to_come)
    passes = [plain]
    if read < len(wanted):
        log.warning("Time is short, so the fit uses %d of the %d training samples.", read, len(train))
        keys.samples = read
    spent = time.monotonic() - started
    if keys.mirror and time.monotonic() + spent * (1 + still_to_come / read) > deadline:
        log.info("There is no time to try mirror images.")
        keys.mirror = False
    if keys.mirror:
        passes.append(_embed(model, cfg, _training_set(cfg, mirrored=True), np.array(list(plain)), math.inf, 0)[0])
    indices = list(passes[-1])
    return np.array([[found[index] for found in passes] for index in indices]), train.labels[indices]


def _embed(
    model: Any, cfg: Config, dataset: Dataset, indices: np.ndarray, deadline: float, still_to_come: int
) -> tuple[Features, int]:
    """The features of the readable samples, and how many samples were tried before the time ran out."""
    found: Features = {}
    failures: list[Failure] = []
    batch_size, started = batch_size_of(cfg, "valid"), time.monotonic()
    fewest = 2 * len(np.unique(dataset.labels))
    loader = build_dataloader(subset(dataset, indices), batch_size, cfg.DATASET.num_workers)
    with closing(loader), paddle.no_grad(), tqdm(desc="features", total=len(indices), leave=False, disable=None) as bar:
        for batch in loader:
            if len(batch):
                chunks = batch.view_chunks(views_at_once(batch_size))
                views = np.concatenate([model.embed(inputs).numpy() for inputs, _ in chunks])
                means = views.reshape(len(batch), -1, views.shape[-1]).mean(axis=1)
                found.update(zip(indices[batch.indices].tolist(), means, strict=True))
            for failure in batch.failures:
                log.warning("Skipped %s: %s", printable(failure.path), printable(failure.reason))
            failures += batch.failures
            check_unreadable(cfg, failures, len(dataset), "train")
            bar.update(len(batch) + len(batch.failures))
            now, read = time.monotonic(), len(found) + len(failures)
            if read >= fewest and now + (now - started) / read * still_to_come > deadline:
                break
    check_unreadable(cfg, failures, len(found) + len(failures), "train")
    return found, len(found) + len(failures)


def _fit(model: Any, features: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    streams = getattr(model, "streams", {"features": features.shape[-1]})
    classifier = fit_classifier(features, labels, model.num_classes, streams)
    for value, array in zip(_last_layer(model), (classifier.weight, classifier.bias), strict=True):
        value.set_value(array)
    _explain(classifier.choice, tried_mirrors=features.shape[1] > 1)
    logits = features[:, 0] @ classifier.weight + classifier.bias
    loss = log_loss(logits, np.eye(model.num_classes)[labels]).mean()
    return {"train_loss": float(loss), "train_top1": float((logits.argmax(axis=1) == labels).mean())}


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
