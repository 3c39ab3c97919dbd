"""What stored weights decide about a config that the user gives beside them."""

from contextlib import suppress
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.sampling import sampling_as_in, uses_pyav
from toolkit.errors import WeightsError
from toolkit.runs.checkpoints import STATE, saved_files
from toolkit.runs.description import Location
from toolkit.runs.exports import describe


def as_trained(cfg: Config, weights: Location | None, resume: bool = False) -> Config:
    """`cfg` with the sampling, privacy and BatchNorm mode of `weights`, or under `resume` of the run in its folder."""
    if (stored := _stored(cfg, weights, resume)) is None:
        return cfg
    if stored.get("private") and "private" not in cfg:
        cfg = cfg.copy()
        cfg.private = True
    # A last layer that was solved for fits only the features that BatchNorm's stored statistics give.
    is_solved = "LINEAR_FIT" in stored or stored.get("frozen_statistics")
    if is_solved and "LINEAR_FIT" not in cfg and "frozen_statistics" not in cfg:
        cfg = cfg.copy()
        cfg.frozen_statistics = True
    return sampling_as_in(cfg, stored) if uses_pyav(cfg) else cfg


def _stored(cfg: Config, weights: Location | None, resume: bool) -> Config | None:
    for saved in reversed(saved_files(Path(cfg.output_dir), cfg.model_name, STATE) if resume else []):
        with suppress(WeightsError):  # Resuming passes over a damaged checkpoint too.
            if stored := describe(saved.path).config:
                return stored
    with suppress(WeightsError):  # Loading them reports it, unless a resumed run has no use for them.
        return describe(weights).config if weights else None
    return None
