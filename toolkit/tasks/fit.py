"""`reelkit --data DIR`: look, time, choose, train."""

import logging
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.fitting.recipes import IMAGE_RECIPES, VIDEO_RECIPES, Recipe, choose
from toolkit.fitting.survey import Survey, holds_images, survey
from toolkit.loader.splits import open_split, use_class_folders
from toolkit.modeling.weights.locate import locate
from toolkit.runs.checkpoints import Checkpoints
from toolkit.runtime.device import choose_device
from toolkit.runtime.log import printable, start_logging
from toolkit.tasks.train import train_model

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
        use_class_folders(cfg, self.folder)
        return cfg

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


def train_automatically(folder: str, minutes: float = 5, overrides: Sequence[str] = ()) -> None:
    job = _Job(folder, overrides, 60 * minutes, time.monotonic(), holds_images(folder))
    cfg = job.config()
    if "LINEAR_FIT" not in cfg:
        raise ConfigError("Without -c, the recipe is a LINEAR_FIT. To train by descent, give -c the run's config.yaml.")
    start_logging(cfg.log_level)
    train, valid = open_split(cfg, "train"), open_split(cfg, "valid") if "valid" in cfg.DATASET else None
    data = survey(train, valid)
    log.info("Data: %s.", data.describe(job.images))
    recipes = IMAGE_RECIPES if job.images else VIDEO_RECIPES
    cfg = _fit_frozen(job, cfg, data, recipes) if job.has_weights(recipes[0]) else _train_from_scratch(job, data)
    example = (valid or train).path(0)
    command = ["reelkit", "--predict", example, "-w", str(Checkpoints(cfg).best_path)]
    print(f"Report: {Path(cfg.output_dir, 'report.html')}\nRecipe: {Path(cfg.output_dir, 'config.yaml')}")
    print(f"Try it: {printable(shlex.join(command))}")


def _fit_frozen(job: _Job, probe: Config, data: Survey, recipes: Sequence[Recipe]) -> Config:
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
    fit_model(cfg, validate=bool(data.valid), seconds=job.seconds_left + _GRACE * job.budget)
    return cfg


def _train_from_scratch(job: _Job, data: Survey) -> Config:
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
    train_model(cfg, validate=bool(data.valid))
    return cfg
