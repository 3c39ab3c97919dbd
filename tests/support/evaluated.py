"""An untrained tiny model with saved weights, and made-up evaluations, for the tests of testing and reports."""

import numpy as np

from toolkit.config.node import plain
from toolkit.inference.engine import eager_engine
from toolkit.inference.evaluate import Evaluation, evaluate
from toolkit.loader.splits import open_split, read_target
from toolkit.metrics.predictions import Predictions
from toolkit.modeling.weights.files import write_weights


def saved_model(cfg, path, gain=8.0):
    """Random weights, with a classifier steep enough that samples differ in their predictions."""
    import paddle

    from toolkit.modeling.build import build_model

    paddle.seed(0)
    model = build_model(cfg.MODEL, pretrained=False)
    weight = model.state_dict()[model.classifier_names()[0]]
    weight.set_value(np.random.default_rng(0).normal(0, gain, weight.shape).astype("float32"))
    arrays = {key: value.numpy() for key, value in model.state_dict().items()}
    write_weights(path, arrays, {"config": plain(cfg), "class_names": cfg.DATASET.get("class_names"), "epoch": 1})
    model.eval()
    return model


def engine_of(model, cfg):
    return eager_engine(model, read_target(cfg), open_split(cfg, "test").pipeline)


def evaluation_of(engine, cfg, split="test", **options):
    return evaluate(engine, cfg, open_split(cfg, split), split=split, **options)


def made_up_evaluation(names, samples, accuracy=0.7, failures=()):
    """Its mistakes go mostly to a neighbouring class."""
    rng = np.random.default_rng(0)
    labels = np.arange(samples) % len(names)
    mistaken = np.where(rng.random(samples) < 0.6, labels ^ 1, rng.integers(0, len(names), samples)) % len(names)
    predicted = np.where(rng.random(samples) < accuracy, labels, mistaken)
    predicted[[failure.index for failure in failures]] = -1
    predictions = Predictions(list(names), labels, predicted, rng.uniform(0.5, 1, samples))
    metrics = {"samples": samples, "top1": predictions.correct / samples, "per_class": predictions.per_class()}
    return Evaluation(
        metrics | {"unreadable": [failure.path for failure in failures]}, 0.8, predictions, list(failures)
    )
