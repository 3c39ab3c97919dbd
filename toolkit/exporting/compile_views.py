"""A oneDNN graph of a model, for scoring many clips on a CPU."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.errors import JobError, WeightsError
from toolkit.exporting.trial import Trial
from toolkit.inference.runners import open_runner
from toolkit.loader.pipeline.inputs import Layout

log = logging.getLogger(__name__)


def compile_views(model: Any, layout: Layout, sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function from raw views `[n, T, H, W, 3]`, shaped like those of `sample`, to the model's test-mode scores.

    oneDNN crashes on some graphs and is wrong on others, so a fresh process tries `sample` first. None if that fails.
    """
    from toolkit.exporting.graph import Deployed, trace

    deployed = Deployed(model, layout)
    _, frames, height, width, _ = sample.shape
    try:
        with tempfile.TemporaryDirectory(prefix="reelkit-") as scratch:
            trace(deployed, Path(scratch), frames, (height, width), sample.dtype.name)
            Trial(deployed.eager_outputs, [sample[:2, None]]).check(Path(scratch), "paddle", onednn=True)
            run = open_runner(Path(scratch), "paddle", onednn=True)
    except (JobError, WeightsError, OSError) as error:
        log.info("This model does not compile for oneDNN, and runs eagerly.")
        log.debug("%s", error)
        return None
    return lambda views: run(views[:, None]).scores
