"""Opens what `--data` has found, before its classes are known."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.loader.sources.build import build_reader
from toolkit.loader.sources.gaps import has_background
from toolkit.loader.sources.layout import Section, place_of
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.recordings import read_recordings
from toolkit.loader.sources.samples import Reader, Unlabelled


def open_splits(found: Mapping[str, Section], reading: Mapping[str, Any], classes: Sequence[str]) -> dict[str, Reader]:
    """A competition's test set comes without labels, or in one folder that is named after no class."""
    readers: dict[str, Reader] = {}
    for split, section in found.items():
        try:
            reader = build_reader({**section, **reading}, "--data")
            own = set(reader.single_labels())
            if split == "test" and readers and len(own) < 2 and not reader.ranges:
                known = {*next(iter(readers.values())).single_labels(), *map(canonical, classes)}
                if own.isdisjoint(known):
                    raise Unlabelled(f"{place_of(section)}: it names no class.")
            reader.require_files()
            readers[split] = reader
        except Unlabelled:
            if split != "test" or not readers:
                raise
            say_once(f"{place_of(section)} has no labels, so it is left out. --predict can label its files.")
    return readers


def needs_background(reader: Reader) -> bool:
    """Whether it has enough time with no label, or files with none, to make a class of."""
    if not isinstance(reader, ListedFiles):
        return False
    if not reader.ranges:
        return "" in reader.labels
    classes = {row: [0] if label else [] for row, label in enumerate(reader.labels)}
    return has_background(read_recordings(reader, classes, reader.is_complete).timelines)
