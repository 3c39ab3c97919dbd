"""A refit holds out what the run that it displaces held out, so that the two can be compared."""

from pathlib import Path

import numpy as np

from toolkit.config.node import Config, copied
from toolkit.config.resolve import checked
from toolkit.errors import WeightsError
from toolkit.fitting.kept import read_contents
from toolkit.fitting.store import ContentKeys
from toolkit.loader.sources.build import build_reader
from toolkit.loader.sources.groups import groups_of
from toolkit.loader.sources.held_out import joined
from toolkit.loader.sources.samples import Reader, Samples
from toolkit.loader.sources.several import sparing_every_class
from toolkit.runs.folder import KEPT


def with_earlier_split(cfg: Config) -> Config:
    """A file that was renamed or moved to another class is known by its content. New ones follow the config's draw."""
    drawn, pattern = set(cfg.DATASET.get("held_out") or ()), cfg.DATASET.get("group")
    try:
        contents = read_contents(Path(cfg.output_dir, KEPT))
    except WeightsError:  # There is no earlier fit to go by.
        return cfg
    if not (drawn and contents.drawn and contents.seed == cfg.seed):
        return cfg
    reader = build_reader(cfg.DATASET.train, "DATASET.train")
    keys = [reader.key(row) for row in range(len(reader.labels))]
    by_name = {each.name: each.held_out for each in contents.samples}
    sides = [by_name.get(key) for key in keys]
    if gone := by_name.keys() - set(keys):
        by_content, digests = (
            {each.digest: each.held_out for each in contents.samples if each.name in gone},
            _keys(reader),
        )
        sides = [by_content.get(digests.of_file(row) or "") if side is None else side for row, side in enumerate(sides)]
    groups = joined(keys, groups_of(reader, pattern) or keys).tolist()
    known = {(group, side) for group, side in zip(groups, sides, strict=True) if side is not None}
    if len(by_group := dict(known)) < len(known):  # The groups are others now.
        return cfg
    held = [key for key, group in zip(keys, groups, strict=True) if by_group.get(group, key in drawn)]
    changed = copied(cfg)
    changed.DATASET.held_out = list(dict.fromkeys(sparing_every_class(reader, held, keys, groups)))
    return checked(changed) if changed.DATASET.held_out else cfg


def _keys(reader: Reader) -> ContentKeys:
    rows = np.arange(len(reader.labels))
    return ContentKeys(Samples(reader, rows, rows, None))
