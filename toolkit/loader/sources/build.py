"""From one split of a config to its Samples."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.config.data_keys import COPIED_TO_SPLITS
from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataError
from toolkit.loader.sources.groups import groups_of
from toolkit.loader.sources.held_out import rows_of_part
from toolkit.loader.sources.label_lists import read_label_list
from toolkit.loader.sources.labels import Labelling, point_out_spellings
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.samples import Reader, Samples, UsersDataset, UsersReader, as_list
from toolkit.loader.sources.timed import with_timelines
from toolkit.registry import DATASETS
from toolkit.target import BACKGROUND, Target


def build_reader(source: Mapping[str, Any], where: str) -> Reader:
    """The registered dataset. It gets a key that every split has only if its constructor names it."""
    arguments = source.copy() if isinstance(source, Config) else Config(source)
    offered = {key: arguments.pop(key) for key in ("test_mode", *COPIED_TO_SPLITS) if key in arguments}
    built = DATASETS.build(arguments, where, key="format", offered=offered)
    if isinstance(built, Reader):
        return built
    if not isinstance(built, UsersDataset):
        raise ConfigError(f"{where}: {source['format']} needs a `labels` attribute and a `load(index)` method.")
    return UsersReader(built, where, bool(source.get("several_labels")))


def read_samples(source: Mapping[str, Any], where: str, count_key: str) -> Samples:
    reader = build_reader(source, where)
    labels = as_list(reader.labels)
    reader.groups = groups_of(reader, source.get("group_pattern"))
    rows, left_out = rows_of_part(reader, source.get("held_out") or (), source.get("root") or source.get("file_path"))
    if not len(rows):
        raise DataError(f"{where}: {source['format']} has no samples.")
    if reader.class_names and not source.get("test_mode"):
        point_out_spellings(reader.single_labels())
    if len(rows) < len(labels):
        labels = [labels[row] for row in rows]
    own, count = reader.class_names, source.get("num_classes")
    named = own is not None and (reader.joins_labels or isinstance(labels[0], str))
    names = source.get("class_names") or listed_names(source)
    if source.get("class_names") and (conflict := _conflict(source, names)):
        say_once(f"{conflict}, which are used.")
    if source.get("gap_meaning") and not reader.ranges:
        say_once(f"DATASET.gaps has no effect on {where}, which has no time ranges.")
    several = bool(source.get("several_labels"))
    class_names = with_background(reader, list(names or own or ()), count, several) or None
    if not names and own and named and source.get("test_mode") and count and len(class_names or ()) < count:
        raise DataError(
            f"{where} names {len(own)} of the {count} classes, so their ids are unknown. "
            "Set DATASET.label_list or DATASET.class_names."
        )
    labelling = Labelling(count, class_names, reader.label_offset, where, count_key)

    def origin(index: int) -> str:
        return reader.origin(int(rows[index]))

    if reader.joins_labels and not several:
        labels = _one_each(labels, origin, BACKGROUND in (class_names or ()), timed=bool(reader.ranges))
    if not several and not (isinstance(reader, ListedFiles) and reader.ranges):
        return Samples(reader, rows, labelling.ids(labels, origin, named=named), class_names, left_out)
    flags = labelling.flags(list(map(reader.labels_of, labels)), origin, named=named)
    samples = Samples(reader, rows, flags, class_names, left_out)
    if not (isinstance(reader, ListedFiles) and reader.ranges):
        return _each_file_once(samples) if isinstance(reader, ListedFiles) else samples
    reader.require_files()
    samples = with_timelines(samples, reader, several, source.get("seed") or 0, where.endswith("train"))
    if not len(samples):
        raise DataError(f"{where}: {reader.file} has no labelled time.")
    return samples


def with_background(reader: Reader, names: list[str], count: int | None, several: bool) -> list[str]:
    """A model with one class more than a table of ranges names has that class for the time between them."""
    spare = names and count == len(names) + 1 and BACKGROUND not in names and not several
    return [*names, BACKGROUND] if spare and reader.joins_labels and (reader.ranges or "" in reader.labels) else names


def _one_each(labels: list[str], origin: Callable[[int], str], has_background: bool, timed: bool) -> list[str]:
    for label in dict.fromkeys(labels):
        if ";" in label or not (label or timed or has_background):
            fact = f"'{label[:200]}' is several labels" if label else "it has no label"
            raise DataError(
                f"{origin(labels.index(label))}: {fact}, but the model takes one for each sample. "
                "To train a model of several labels, set DATASET.multi_label: true."
            )
    return labels if timed else [label or BACKGROUND for label in labels]


def _each_file_once(samples: Samples) -> Samples:
    """A table may give each of a file's labels a row of its own."""
    keys = [samples.reader.key(row) for row in samples.rows.tolist()]
    _, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
    np.maximum.at(samples.labels, firsts[owners], samples.labels.copy())
    return replace(samples.take(np.sort(firsts)), left_out=samples.left_out)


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
    listed, own = listed_names(section), Target.of(list(map(canonical, names))).class_names
    if own in (listed, [*listed, BACKGROUND]):
        return None
    return f"{file} lists the classes {listed!r:.200}, but the model has {list(names)!r:.200}"
