"""`reelkit --data DIR`: look, time, choose, train."""

import logging
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.fitting.recipes import IMAGE_RECIPES, VIDEO_RECIPES, Recipe, choose
from toolkit.fitting.survey import Survey, survey
from toolkit.loader.given_data import holds_images, with_data
from toolkit.loader.splits import open_split
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime.device import choose_device
from toolkit.runtime.log import start_logging
from toolkit.training.options import Options, parallel_keys
from toolkit.training.start import train as descend

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 8  # Loading the weights, solving, saving, and drawing the report.
_READS_FOR_REPORT = 25  # Its strips read up to 18 samples again, without the workers.
_GRACE = 0.15  # The share of the budget by which a fit may run late before it leaves work out.
_SCRATCH_SHARE = 0.9  # Training by descent cannot be cut short, so it is planned with slack.
_MOST_EPOCHS = 200


@dataclass
class _Job:
    folder: str
    overrides: Sequence[str]
    budget: float
    started: float
    images: bool
    closing: float = _CLOSING_SECONDS
    _available: dict[str, bool] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return self.started + self.budget - time.monotonic() - self.closing

    def config(self, variant: str = "", changes: Sequence[str] = ()) -> Config:
        name = re.sub(r"[^\w-]+", "_", Path(self.folder).expanduser().resolve().name) or "model"
        kind = "image" if self.images else "video"
        cfg = get_config(f"auto/{kind}{variant}", [f"model_name='{name}'", *changes, *self.overrides])
        return with_data(cfg, self.folder)

    def has_weights(self, recipe: Recipe) -> bool:
        return all(self._fetch(name) for name in recipe.downloads)

    def _fetch(self, name: str) -> bool:
        if name not in self._available:
            asked = time.monotonic()
            try:
                self._available[name] = bool(locate(name))
                self.started += time.monotonic() - asked  # A download is paid once, so it is not in the budget.
            except WeightsError as error:
                log.debug("%s", error)
                log.warning("%s cannot be downloaded from the Hugging Face hub.", name)
                self._available[name] = False
        return self._available[name]


def fit(data: Location, budget: float = 5, group: str | None = None, *, overrides: Sequence[str] = ()) -> Result:
    """Train a classifier with no config, as `--data` does. The run goes to `output/<the folder's name>`.

    Args:
        data: Class folders of videos, frame folders or images.
        budget: The minutes to spend.
        overrides: Changes to the recipe, written as after `-o`.

    Example:
        >>> result = fit("my_clips", budget=5)
        >>> result.validation["top1"], result.weights, result.report
    """
    job = _Job(os.fspath(data), overrides, 60 * budget, time.monotonic(), holds_images(data))
    cfg = job.config()
    if "LINEAR_FIT" not in cfg:
        raise ConfigError("Without -c, the recipe is a LINEAR_FIT. To train by descent, give -c the run's config.yaml.")
    start_logging(cfg.log_level)
    train, valid = open_split(cfg, "train"), open_split(cfg, "valid") if "valid" in cfg.DATASET else None
    found = survey(train, valid)
    log.info("Data: %s.", found.describe(job.images))
    recipes = IMAGE_RECIPES if job.images else VIDEO_RECIPES
    return _fit_frozen(job, cfg, found, recipes) if job.has_weights(recipes[0]) else _train_from_scratch(job, found)


def _fit_frozen(job: _Job, probe: Config, data: Survey, recipes: Sequence[Recipe]) -> Result:
    device = choose_device()
    from toolkit.fitting.linear_fit import fit_model
    from toolkit.fitting.timing import frozen_speeds

    speeds = frozen_speeds(probe, data.typical)
    job.closing += _READS_FOR_REPORT * speeds.reading
    needs = {recipe: recipe.seconds(speeds, data.train, data.valid) for recipe in recipes}
    recipe = choose(recipes, lambda recipe: needs[recipe] <= job.seconds_left, job.has_weights)
    log.info("Recipe: %s, frozen, with a linear classifier on top.", recipe.describe())
    if needs[recipe] > job.seconds_left:
        log.warning("Even this, the cheapest, needs about %.0f s for all the samples. Raise --budget.", needs[recipe])
    else:
        log.info(
            "Why: it should take %.0f s of the %.0f s left on this %s, and is the richest that fits (%d of %d).",
            *(needs[recipe], job.seconds_left, device.upper(), recipes.index(recipe) + 1, len(recipes)),
        )
    cfg = job.config(changes=recipe.overrides())
    return fit_model(cfg, validate=bool(data.valid), seconds=job.seconds_left + _GRACE * job.budget)


def _train_from_scratch(job: _Job, data: Survey) -> Result:
    choose_device()
    from toolkit.fitting.timing import training_seconds

    log.warning("With no pretrained weights, a small ResNet is trained from scratch. Expect lower accuracy.")
    sample = training_seconds(job.config("_scratch"), data.typical)
    samples = max(int(_SCRATCH_SHARE * job.seconds_left / sample) - 4 * data.valid, 1)
    epochs = min(max(samples // data.train, 1), _MOST_EPOCHS)
    # Validating only at the end leaves the validation set nothing to choose.
    changes = [f"{key}={epochs}" for key in ("epochs", "val_interval", "save_interval")]
    if samples < data.train:
        changes.append(f"epoch_size={max(samples, 32 * data.classes)}")
    log.info("Recipe: %d epoch(s), as many as fit the %.0f s left, with no flips.", epochs, max(job.seconds_left, 0))
    cfg = job.config("_scratch", changes)
    return descend(cfg, Options(parallel=parallel_keys(cfg, fleet=False), validate=bool(data.valid)))
