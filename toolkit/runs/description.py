"""The one description of a trained model. It travels in weights and in exports, and may come from a stranger."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolkit.config.classes import class_count, with_class_count
from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied, plain, with_values
from toolkit.config.private import without_names
from toolkit.config.read import CONFIG, read_config
from toolkit.config.sampling import WHEN_NOT_STORED, state_sampling
from toolkit.config.write import stated
from toolkit.errors import ConfigError, WeightsError
from toolkit.modeling.weights.files import read_metadata
from toolkit.modeling.weights.locate import hub_revisions, locate
from toolkit.runs.calibration import Calibration
from toolkit.runs.provenance import Provenance
from toolkit.target import Target

Location = str | os.PathLike[str]

# A stored config may not say where to write, what to delete or read as class names, or which warnings to hide.
_NOT_FOR_A_FILE_TO_SET = {
    *("output_dir", "cache_dir", "cache_gb", "keep_checkpoints", "resume_epoch"),
    *("DEBUG", "tensorboard", "label_list", "log_level", "out_file"),
}


@dataclass(frozen=True)
class Description:
    """`config` holds the network, the test pipeline and the data. It is empty for weights from elsewhere."""

    config: Config
    target: Target
    calibration: Calibration = field(default_factory=Calibration)
    provenance: Provenance | None = None

    @classmethod
    def of_run(cls, cfg: Config, target: Target, found: Mapping[str, Any] | None = None) -> "Description":
        """A config that repeats the run: `cfg`, with the class names and the sections that the run has `found`."""
        config = copied(cfg)
        config.update(found or {})
        sources: list[object] = []
        with_values(config, "pretrained", sources.append)
        if revisions := hub_revisions(sources):
            config.hub_revisions = config.get("hub_revisions", {}) | revisions
        if target.names:
            config.DATASET.class_names = target.names
        if target.multi_label:
            config.DATASET.multi_label = True
        return cls(config, target)

    @classmethod
    def of_weights(cls, weights: Location) -> "Description":
        file = locate(weights)
        return cls.from_metadata(read_metadata(file) or {}).at_home_in(file.parent)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Description":
        """The way in for every stored config, which keeps only what describes the model and its data."""
        config = copied(_harmless(metadata.get("config")))
        state_sampling(config, WHEN_NOT_STORED)
        if "METRIC" in config:
            config.METRIC = _harmless(config.METRIC)
        if "DATASET" in config:
            data = _harmless(config.DATASET)
            config.DATASET = data | {split: _harmless(data[split]) for split in SPLITS if data.get(split)}
        calibration = Calibration.read(metadata.get("calibration"))
        target = Target.of(metadata.get("class_names"), multi_label=metadata.get("multi_label") is True)
        target = replace(target, thresholds=calibration.thresholds, alarms=calibration.alarms)
        provenance = Provenance.read(metadata.get("provenance"))
        return cls(with_values(config, "pretrained", lambda _: None), target, calibration, provenance)

    def at_home_in(self, run: Path) -> "Description":
        """A private model in its own run's folder has its data and its imports from the config.yaml there."""
        if not (self.config.get("private") and (run / CONFIG).is_file()):
            return self
        try:
            own, local = self.config, Description.from_metadata({"config": read_config(run / CONFIG)}).config
        except ConfigError:  # It is another program's file.
            return self
        data = local.get("DATASET") or {}
        if data.get("class_names") not in (None, self.target.names):
            return self
        places = {key: data[key] for key in (*SPLITS, "group", "annotations") if key in data}
        known = {key: local[key] for key in ("model_name", "imports") if local.get(key)}
        return replace(self, config=Config(own, DATASET=Config(own.get("DATASET") or {}, **places), **known))

    @property
    def stand_ins(self) -> list[str]:
        """For the paths in DATASET.held_out."""
        if self.provenance:
            return self.provenance.held_out
        from toolkit.loader.sources.fingerprints import concealed

        return concealed(None, (self.config.get("DATASET") or {}).get("held_out") or [])

    def metadata(self) -> dict[str, Any]:
        config = stated(self.config)
        return {
            "config": plain(without_names(config, self.stand_ins)) if config.get("private") else config,
            "class_names": self.target.names,
            "calibration": self.calibration.stored(),
            **({"provenance": self.provenance.stored()} if self.provenance else {}),
            **({"multi_label": True} if self.target.multi_label else {}),
        }

    @property
    def trained_on(self) -> Mapping[str, Any] | None:
        """The DATASET section of its training, as far as that is known."""
        if not self.config:
            return None
        return {**(self.config.get("DATASET") or {}), "class_names": self.target.names}

    def target_under(self, cfg: Config, source: Location, from_data: bool) -> Target:
        """Stored names come first, so that an id means what it meant in training."""
        # The readers of data sets are imported late, since predicting with an export needs none.
        from toolkit.loader.sources.build import require_label_lists_to_agree
        from toolkit.loader.splits import read_target, stated_names

        if self.config and cfg.DATASET.get("multi_label") and not self.target.multi_label:
            raise WeightsError(
                f"{source} was trained on one label for each sample, but the data has several (DATASET.multi_label). "
                "Train a model on this data."
            )
        if not self.target.names:
            found = read_target(cfg, from_data)
            return replace(self.target, names=found.names, count=found.count) if self.config else found
        names, where = stated_names(cfg)
        if names and Target.of(names).class_names != self.target.class_names:
            raise WeightsError(
                f"{source} was trained on the classes {self.target.names!r:.200}, but {where} lists {names!r:.200}. "
                "Remove DATASET.class_names or DATASET.label_list to use the stored ones."
            )
        require_label_lists_to_agree(cfg.DATASET, self.target.names)
        return self.target

    def network_under(self, cfg: Config) -> Config:
        """The config's MODEL, sized for the stored classes."""
        count = self.target.count
        return (
            with_class_count(cfg.MODEL, count) if count and class_count(cfg.MODEL) not in (None, count) else cfg.MODEL
        )

    def held_out_under(self, cfg: Config) -> list[str] | None:
        """Its own split of the config's folder. Another run's config holds out samples that it was trained on."""
        from toolkit.loader.sources.layout import place_of

        stored = self.trained_on or {}
        roots = {place_of(data.get("train")) for data in (stored, cfg.DATASET)}
        is_own = len(roots) == 1 or (self.config.get("private") and not stored.get("train"))
        return stored.get("held_out") if cfg.DATASET.get("held_out") and is_own else None


def _harmless(section: object) -> Config:
    items = section.items() if isinstance(section, dict) else ()
    return Config({key: value for key, value in items if key not in _NOT_FOR_A_FILE_TO_SET})
