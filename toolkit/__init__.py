"""Reelkit: config-driven video and image classification on PaddlePaddle."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolkit.errors import ConfigError, DataError, WeightsError
from toolkit.registry import ANNOTATIONS, BACKBONES, DATASETS, HEADS, LOSSES, METRIC, PIPELINES, RECOGNIZERS, TASKS
from toolkit.runtime.cpu import tune_cpu as _tune_cpu

if TYPE_CHECKING:
    from toolkit.config.resolve import get_config
    from toolkit.inference.predictor import Predictor
    from toolkit.loader.build import build_dataloader, build_dataset
    from toolkit.loader.media.video import VideoReader
    from toolkit.loader.sources.annotations.annotation import Annotation
    from toolkit.metrics.build import build_metric
    from toolkit.modeling.build import build_model
    from toolkit.modeling.heads.base import BaseHead
    from toolkit.modeling.weights.load import load_weights
    from toolkit.tasks.compare import compare
    from toolkit.tasks.describe import describe_model
    from toolkit.tasks.export import export
    from toolkit.tasks.fine_tune import fine_tune
    from toolkit.tasks.fit import fit
    from toolkit.tasks.test import test_model
    from toolkit.tasks.train import train_model

__version__ = "0.1.0"

__all__ = [
    "ANNOTATIONS",
    "BACKBONES",
    "DATASETS",
    "HEADS",
    "LOSSES",
    "METRIC",
    "PIPELINES",
    "RECOGNIZERS",
    "TASKS",
    "Annotation",
    "BaseHead",
    "ConfigError",
    "DataError",
    "Predictor",
    "VideoReader",
    "WeightsError",
    "build_dataloader",
    "build_dataset",
    "build_metric",
    "build_model",
    "compare",
    "describe_model",
    "export",
    "fine_tune",
    "fit",
    "get_config",
    "load_weights",
    "test_model",
    "train_model",
]

# Imported on first use, so that `--help`, a config error and an ONNX prediction never load Paddle.
_HOMES = {
    "Annotation": "loader.sources.annotations.annotation",
    "BaseHead": "modeling.heads.base",
    "Predictor": "inference.predictor",
    "VideoReader": "loader.media.video",
    "build_dataloader": "loader.build",
    "build_dataset": "loader.build",
    "build_metric": "metrics.build",
    "build_model": "modeling.build",
    "compare": "tasks.compare",
    "describe_model": "tasks.describe",
    "export": "tasks.export",
    "fine_tune": "tasks.fine_tune",
    "fit": "tasks.fit",
    "get_config": "config.resolve",
    "load_weights": "modeling.weights.load",
    "test_model": "tasks.test",
    "train_model": "tasks.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    return getattr(import_module(f"toolkit.{_HOMES[name]}"), name)


# Paddle's math libraries read their settings once, when they load.
_tune_cpu()
# ONNX Runtime reports to its makers unless this is set when it loads. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
