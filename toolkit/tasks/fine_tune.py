"""`reelkit --data DIR -w OWNER/NAME`, from Python."""

from collections.abc import Sequence

from toolkit.errors import ConfigError
from toolkit.loader.given_data import with_data
from toolkit.modeling.hub.model import is_hub_model
from toolkit.runs.description import Location
from toolkit.runs.result import Result
from toolkit.runtime.log import start_logging
from toolkit.training.hub_recipe import fine_tuning_config, keeps_classifier
from toolkit.training.options import Options, parallel_keys
from toolkit.training.start import train


def fine_tune(
    data: Location,
    weights: Location,
    group: str | None = None,
    *,
    gaps: str | None = None,
    overrides: Sequence[str] = (),
) -> Result:
    """Train a Hugging Face model further on your classes. The run goes to `output/<model>_<the data's name>`.

    Args:
        data, group, gaps: As for `fit`.
        weights: The model's name on the hub, or its folder.
        overrides: Changes to the recipe, written as after `-o`.

    Example:
        >>> fine_tune("my_photos", "google/vit-base-patch16-224", overrides=["epochs=5"]).validation["top1"]
    """
    if not is_hub_model(weights):
        raise ConfigError(f"{weights} is not a Hugging Face model. To train other weights further, use train_model.")
    recipe = fine_tuning_config(weights, data, overrides)
    start_logging(recipe.log_level)
    cfg = with_data(recipe, data, group=group, gaps=gaps)
    start = weights if keeps_classifier(recipe, cfg) else None
    return train(cfg, Options(weights=start, parallel=parallel_keys(cfg, fleet=False), validate="valid" in cfg.DATASET))
