"""`reelkit --data DIR`: a classifier with no config."""

import logging
import math
import re
import time
from collections.abc import Sequence

from toolkit.config.alarm_keys import alarm_overrides
from toolkit.config.node import Config
from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.fitting.refit import with_earlier_split
from toolkit.fitting.skeleton_recipe import with_form_of_skeletons
from toolkit.fitting.start import require_one_rank, start_fit
from toolkit.fitting.update_config import update_config
from toolkit.loader.given_data import holds_images, holds_skeletons, run_name, with_data
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime.log import start_logging
from toolkit.training.options import Options, parallel_keys
from toolkit.training.start import train

log = logging.getLogger(__name__)

_MINUTES = 5
# These keys belong to the recipe of two networks, which programs may still change.
_OF_TWO_NETWORKS = re.compile(
    r"\s*(MODEL\.(?!head\.(drop_ratio|ls_eps|loss_cfg))|PIPELINE\.(valid|test)|PIPELINE\.train\.(sample|transform\.))"
)


def fit(
    data: Location,
    budget: float | None = None,
    group: str | None = None,
    *,
    weights: Location | None = None,
    gaps: str | None = None,
    alarm: str | Sequence[str] | None = None,
    false_alarms: float | str | None = None,
    recall: float | None = None,
    private: bool = False,
    overrides: Sequence[str] = (),
    trust_imports: bool = False,
) -> Result:
    """Train a classifier with no config, as `--data` does. The run goes to `output/<the folder's name>`.

    Args:
        data: Class folders of videos, frame folders, images or skeletons, or a table of them.
        budget: The most minutes to spend: by default 5, and in an update as many as the new samples need.
        group: A regular expression that finds each file's person or source in its name.
        weights: A fitted model or its run folder, to update. The result knows its samples too, without their files.
        gaps: What the time outside a table's ranges is: "none" for background, or "unknown".
        alarm: The classes that matter.
        false_alarms: Choose the thresholds for this share of false alarms, or for so many an hour, as in "2/h".
        recall: Choose them to find this share of the real cases instead.
        private: Whether to keep pictures and file names out of the report, the weights and later exports.
        overrides: Changes to the recipe, written as after `-o`.
        trust_imports: Whether to run the Python files that the config of `weights` names.

    Example:
        >>> result = fit("my_clips", budget=5, group=r"(person\\d+)")
        >>> result.estimate["top1"], result.validation["top1"], result.weights, result.report
    """
    started = time.monotonic()
    if budget is not None and not 0 < budget < math.inf:
        raise ConfigError(f"budget is {budget}. Give the minutes to spend, as a number above zero.")
    overrides = [*overrides, *["private=true"] * private, *alarm_overrides(alarm, false_alarms, recall)]
    if weights:
        cfg = update_config(weights, data, group, gaps, overrides, trust_imports)
        return start_fit(cfg, budget=budget and 60 * budget, started=started)
    two_networks, cfg = _takes_two_networks(overrides), recipe_for(data, overrides)
    start_logging(cfg.log_level)
    if two_networks:
        require_one_rank()
        recipe = _recipe(data, overrides)
        log.warning(
            "The overrides change MODEL or PIPELINE, so the recipe is %s. It is weaker, and has no estimate.", recipe
        )
    cfg = with_data(cfg, data, group=group, gaps=gaps)
    cfg = with_form_of_skeletons(with_earlier_split(cfg))
    validate = "valid" in cfg.DATASET
    if two_networks and not _can_download(cfg):
        log.warning("Without the hub, a small ResNet is trained from scratch, for its `epochs` whatever the budget.")
        cfg = with_data(get_config(f"{recipe}_scratch", [_named_after(data), *overrides]), data, group=group, gaps=gaps)
        return train(cfg, Options(parallel=parallel_keys(cfg, fleet=False), validate=validate))
    return start_fit(cfg, validate=validate, budget=60 * (budget or _MINUTES), started=started)


def recipe_for(data: Location, overrides: Sequence[str]) -> Config:
    """The config that a fit starts from, still without its data."""
    cfg = get_config(_recipe(data, overrides), [_named_after(data), *overrides])
    if "LINEAR_FIT" not in cfg:
        raise ConfigError("Without -c, the recipe is a LINEAR_FIT. To train by descent, give -c the run's config.yaml.")
    return cfg


def _recipe(data: Location, overrides: Sequence[str]) -> str:
    kind = "skeleton" if holds_skeletons(data) else "image" if holds_images(data) else "video"
    if kind == "skeleton" and _takes_two_networks(overrides):
        raise ConfigError(
            "The fit of skeletons writes MODEL and PIPELINE. To change them, give -c a run's config.yaml."
        )
    return f"auto/{kind}" if _takes_two_networks(overrides) else f"auto/{kind}_descriptors"


def _takes_two_networks(overrides: Sequence[str]) -> bool:
    return any(map(_OF_TWO_NETWORKS.match, overrides))


def _named_after(data: Location) -> str:
    return f"model_name='{run_name(data)}'"


def _can_download(cfg: Config) -> bool:
    """Whether the recipe's own networks can be had. One that the user has named fails later, with its own message."""
    named = [str((cfg.MODEL.get(part) or {}).get("pretrained")) for part in ("backbone", "second_backbone")]
    try:
        return all(locate(name) for name in named if name.startswith(("facebook/dinov2-", "timm/resnet")))
    except WeightsError as error:
        log.warning("%s", error)
        return False
