"""From one split of a config to its Samples."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolkit.config.data_keys import COPIED_TO_SPLITS
from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataError
from toolkit.loader.sources.groups import groups_of
from toolkit.loader.sources.held_out import rows_of_part
from toolkit.loader.sources.label_lists import read_label_list
from toolkit.loader.sources.labels import Labelling, point_out_spellings
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.samples import Reader, Samples, UsersDataset, UsersReader, as_list
from toolkit.registry import DATASETS
from toolkit.target import Target


def build_reader(source: Mapping[str, Any], where: str) -> Reader:
    """The registered dataset. It gets a key that every split has only if its constructor names it."""
    arguments = source.copy() if isinstance(source, Config) else Config(source)
    offered = {key: arguments.pop(key) for key in ("test_mode", *COPIED_TO_SPLITS) if key in arguments}
    built = DATASETS.build(arguments, where, key="format", offered=offered)
    if isinstance(built, Reader):
        return built
    if not isinstance(built, UsersDataset):
        raise ConfigError(f"{where}: {source['format']} needs a `labels` attribute and a `load(index)` method.")
    return UsersReader(built, where)


def read_samples(source: Mapping[str, Any], where: str, count_key: str) -> Samples:
    reader = build_reader(source, where)
    labels = as_list(reader.labels)
    reader.groups = groups_of(reader, source.get("group_pattern"))
    rows, left_out = rows_of_part(reader, source.get("held_out") or (), source.get("root") or source.get("file_path"))
    if not len(rows):
        raise DataError(f"{where}: {source['format']} has no samples.")
    if reader.class_names and not source.get("test_mode"):
        point_out_spellings(labels)
    if len(rows) < len(labels):
        labels = [labels[row] for row in rows]
    own, count = reader.class_names, source.get("num_classes")
    named = own is not None and isinstance(labels[0], str)
    names = source.get("class_names") or listed_names(source)
    if source.get("class_names") and (conflict := _conflict(source, names)):
        say_once(f"{conflict}, which are used.")
    if not names and own and named and source.get("test_mode") and count and len(own) < count:
        raise DataError(
            f"{where} names {len(own)} of the {count} classes, so their ids are unknown. "
            "Set DATASET.label_list or DATASET.class_names."
        )
    class_names = list(names or own or ()) or None
    labelling = Labelling(count, class_names, reader.label_offset, where, count_key)
    ids = labelling.ids(labels, lambda index: reader.origin(int(rows[index])), named=named)
    return Samples(reader, rows, ids, class_names, left_out)


def listed_names(section: Mapping[str, Any]) -> list[str]:
    """Of DATASET, or of one of its splits."""
    if not section.get("label_list"):
        return []
    encoding = section.get("list_encoding" if "format" in section else "encoding")
    return read_label_list(Path(section["label_list"]).expanduser(), encoding)


def require_label_lists_to_agree(data: Mapping[str, Any], names: Sequence[str]) -> None:
    """`names` are those of a trained model, and `data` is DATASET."""
    for section in (data, data.get("test") or {}):
        if names and (conflict := _conflict(section, names)):
            raise ConfigError(f"{conflict}. Give the list the same names in the same order, or remove label_list.")


def _conflict(section: Mapping[str, Any], names: Sequence[str]) -> str | None:
    """A list that is gone contradicts nothing, so an old run's config.yaml still works without it."""
    file = section.get("label_list")
    if not (file and os.path.isfile(os.path.expanduser(file))):
        return None
    if (listed := listed_names(section)) == Target.of(list(map(canonical, names))).class_names:
        return None
    return f"{file} lists the classes {listed!r:.200}, but the model has {list(names)!r:.200}"
