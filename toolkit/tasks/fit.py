"""`reelkit --data DIR`: a classifier with no config."""

import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path

from toolkit.config.resolve import get_config
from toolkit.errors import ConfigError
from toolkit.fitting.start import start_fit
from toolkit.loader.given_data import holds_images, with_data
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime.log import start_logging

log = logging.getLogger(__name__)

# These keys belong to the recipe of two networks, which programs may still change.
_OF_TWO_NETWORKS = re.compile(r"\s*(MODEL\.|PIPELINE\.(valid|test)|PIPELINE\.train\.(sample|transform\.))")


def fit(data: Location, budget: float = 5, group: str | None = None, *, overrides: Sequence[str] = ()) -> Result:
    """Train a classifier with no config, as `--data` does. The run goes to `output/<the folder's name>`.

    Args:
        data: Class folders of videos, frame folders or images, or a table of them.
        budget: The most minutes to spend.
        group: A regular expression that finds each file's person or source in its name.
        overrides: Changes to the recipe, written as after `-o`.

    Example:
        >>> result = fit("my_clips", budget=5, group=r"(person\\d+)")
        >>> result.estimate["top1"], result.validation["top1"], result.weights, result.report
    """
    started = time.monotonic()
    if not budget > 0:
        raise ConfigError(f"budget is {budget}. Give the minutes to spend, above zero.")
    path = Path(data).expanduser().resolve()
    name = re.sub(r"[^\w-]+", "_", path.name if path.is_dir() else path.stem) or "model"
    two_networks = any(map(_OF_TWO_NETWORKS.match, overrides))
    recipe = f"auto/{'image' if holds_images(data) else 'video'}{'' if two_networks else '_descriptors'}"
    cfg = get_config(recipe, [f"model_name='{name}'", *overrides])
    if "LINEAR_FIT" not in cfg:
        raise ConfigError("Without -c, the recipe is a LINEAR_FIT. To train by descent, give -c the run's config.yaml.")
    start_logging(cfg.log_level)
    if two_networks:
        log.warning("The overrides change MODEL or PIPELINE, so the recipe is %s, which weighs no descriptors.", recipe)
    cfg = with_data(cfg, data, group=group)
    return start_fit(cfg, validate="valid" in cfg.DATASET, budget=60 * budget, started=started)
