"""The splits, class ids and held-out samples that `--data` makes of class folders or tables."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from toolkit.errors import DataError, UnknownClass, suggest
from toolkit.loader.sources.class_folders import FolderDataset
from toolkit.loader.sources.given_readers import needs_background, open_splits
from toolkit.loader.sources.groups import groups_of, point_out_groups
from toolkit.loader.sources.held_out import followed, hold_out, hold_out_groups, joined
from toolkit.loader.sources.labels import are_names, in_class_order
from toolkit.loader.sources.layout import Section, place_of
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.places import point_out_loose_ends
from toolkit.loader.sources.recordings import require_recordings_apart
from toolkit.loader.sources.samples import Reader
from toolkit.loader.sources.several import sparing_every_class, strata, why_several
from toolkit.target import BACKGROUND


@dataclass
class GivenSplits:
    """`known_*` come from an earlier run, and `trained` says that its config was at hand.

    `reading` holds the keys that say how tables are read, as each split has them.
    """

    found: dict[str, Section]
    seed: int
    training: bool
    group: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    known_classes: Sequence[str] = ()
    known_held_out: Sequence[str] = ()
    trained: bool = False
    known_root: str | None = None
    listed_classes: Sequence[str] = ()
    comparing: bool = False
    updating: bool = False
    """An update adds to the known classes, and draws its own held-out samples."""

    def sources(self) -> dict[str, Section]:
        """A DATASET section for each split."""
        sources = {split: self.found[split] | self._numbering for split in self._readers}
        if self.held_out:
            whole = sources["train"]
            sources |= {"train": whole | {"part": "rest"}, "valid": whole | {"part": "held_out"}}
        tested = sources.get("test") or sources.get("valid") or (None if self.training else sources["train"])
        if tested and not (self.training or self.comparing or "part" in tested) and self._was_trained_on(tested):
            say_once(f"{place_of(tested)}: the model was trained on this {self._kind}, so its score there is too good.")
        return sources | {"test": tested} if tested else sources

    def class_names(self) -> list[str]:
        """A model keeps its classes in a test. Training takes the data's, and keeps their ids if they are known."""
        if self._numbering:
            return list(dict.fromkeys([*self._named_ids, *self._background]))
        names, owner = list(self.known_classes), "the model"
        if self.training or not names:
            first = next(iter(self._readers))
            owner = str(place_of(self.found[first]))
            own = in_class_order([*self._readers[first].single_labels(), *self._background])
            known = set(map(canonical, names))
            if self.updating:
                names += [name for name in own if name not in known]
            elif known != set(own):
                names = own
        if not self.training and not self.known_classes:
            say_once(
                f"No class names are stored, so ids follow the sorted classes of {owner}. "
                "If the model numbers its classes otherwise, set DATASET.label_list."
            )
        valid, readers = set(map(canonical, names)), list(self._readers.values())
        if self.comparing:
            return names + [name for name in in_class_order(readers[-1].single_labels()) if name not in valid]
        for reader in readers if self.training else readers[-1:]:
            for row, label in ((row, one) for row, own in enumerate(reader.labels) for one in reader.labels_of(own)):
                if label not in valid:
                    remedy = "Rename or remove the folder." if self._kind == "folder" else "Correct or remove the row."
                    raise UnknownClass(
                        f"{reader.origin(row)}: {owner} has no class '{label}'. {suggest(label, names)} {remedy}"
                    )
        if len(names) < 2:
            fact = f"its only class is '{names[0]}'" if names else "it has no labels"
            raise DataError(f"{owner}: {fact}. It needs samples of two or more classes.")
        return names

    @cached_property
    def multi_label(self) -> bool:
        """As the config or the tested model says, and else as the tables do."""
        if (stated := self.reading.get("several_labels")) is not None or not self.training:
            return bool(stated)
        if reason := next(filter(None, map(why_several, self._readers.values())), None):
            say_once(f"{reason}, so the model will give each class a probability of its own.", logging.INFO)
        return bool(reason)

    @property
    def has_ranges(self) -> bool:
        return any(reader.ranges for reader in self._readers.values())

    @cached_property
    def _background(self) -> list[str]:
        wanted = self.training and not self.multi_label and needs_background(next(iter(self._readers.values())))
        return [BACKGROUND] * wanted

    @cached_property
    def held_out(self) -> list[str] | None:
        """The training samples that stand in for a validation set."""
        if "train" not in self._readers or "valid" in self._readers or self.updating:
            return None
        self.known_held_out = followed(self._readers["train"], self.known_held_out, self._keys)
        if not set(self.known_held_out).isdisjoint(self._keys):
            return self._carried_over()
        tested = not self.training and "test" not in self._readers
        if tested and self.known_held_out and self._was_trained_on(self.found["train"]):
            raise DataError(
                f"{self.known_root}: the model was trained on this {self._kind}, and none of the samples held out "
                f"for its test is there, such as {self.known_held_out[0]}. Put them back, or test other data."
            )
        if not self.training and (self.trained or self.known_held_out):
            return None  # The model was trained on other data, so all of this can test it.
        return self._drawn() or None

    def _drawn(self) -> list[str]:
        reader = self._readers["train"]
        labels = strata(reader)
        if self._groups is None:
            names = list(map(reader.folder, range(len(labels)))) if isinstance(reader, FolderDataset) else labels
            drawn = hold_out(self._keys, names, self.seed)
            point_out_groups(self._keys, set(drawn))
        elif not (drawn := hold_out_groups(self._keys, labels, self._groups, self.seed)):
            say_once(
                f"{place_of(self.found['train'])}: no group or recording can be held out without taking a whole class "
                "from training, so there is no validation set. Record each class in two or more."
            )
        if self.multi_label:
            groups = self._keys if self._groups is None else joined(self._keys, self._groups).tolist()
            return sparing_every_class(reader, drawn, self._keys, groups)
        return drawn

    def _carried_over(self) -> list[str]:
        """The earlier run's held-out samples. Training adds a share of each class that is new since then."""
        if self.known_root and not self._was_trained_on(self.found["train"]):
            rename = "move its class folders into a folder named test" if self._kind == "folder" else "name it test.csv"
            say_once(
                f"{place_of(self.found['train'])} has file names in common with {self.known_root}, so it counts as a "
                f"copy, and the same samples are held out. To test on all of it, {rename}."
            )
        kept = list(self.known_held_out)
        if not self.training:
            return kept
        labels = strata(self._readers["train"])
        if self._groups is not None:
            return self._with_their_groups(set(kept), self._groups)
        if not self.known_classes:
            return kept
        classes, known = dict(zip(self._keys, labels, strict=True)), set(map(canonical, self.known_classes))
        if self._kind == "folder":
            present = set(labels)
            kept = [key for key in kept if key.partition("/")[0] in present]
        new = [] if self._numbering else [key for key in self._drawn() if classes[key] not in {*known, ""}]
        return list(dict.fromkeys(kept + new))

    def _with_their_groups(self, held: set[str], groups: Sequence[str]) -> list[str]:
        ids = joined(self._keys, groups).tolist()
        taken = {group for key, group in zip(self._keys, ids, strict=True) if key in held}
        whole = list(dict.fromkeys(key for key, group in zip(self._keys, ids, strict=True) if group in taken))
        if len(whole) <= 2 * len(held) and len(taken) < len(set(ids)):
            return whole
        say_once(
            "The samples held out earlier are not whole groups, so others are drawn. "
            "Weights from that run have been trained on some of them."
        )
        return self._drawn()

    def _was_trained_on(self, section: Section) -> bool:
        if not self.known_root or section.get("split", "train") != "train":
            return False
        return os.path.realpath(str(place_of(section))) == os.path.realpath(self.known_root)

    @property
    def _kind(self) -> str:
        return "folder" if "root" in next(iter(self.found.values())) else "table"

    @property
    def _named_ids(self) -> Sequence[str]:
        return self.listed_classes if self.training else self.known_classes

    @cached_property
    def _numbering(self) -> Section:
        """Numbers in a table are ids where the classes have names from elsewhere, and else they are the names."""
        labels, names = next(iter(self._readers.values())).single_labels(), self._named_ids
        if self._kind == "folder" or are_names(labels) or not are_names(names):
            return {}
        numbers, names = set(map(int, labels)), [name for name in names if name != BACKGROUND]
        if not numbers or (self.training and len(numbers) != len(names)):
            return {}
        return {"ids": True, "label_offset": int(min(numbers) == 1 and max(numbers) == len(names))}

    @cached_property
    def _keys(self) -> list[str]:
        reader = self._readers["train"]
        return [reader.key(row) for row in range(len(reader.labels))]

    @cached_property
    def _groups(self) -> Sequence[str] | None:
        repeats = len(set(self._keys)) < len(self._keys)
        return groups_of(self._readers["train"], self.group) or (self._keys if repeats else None)

    @cached_property
    def _readers(self) -> dict[str, Reader]:
        readers = open_splits(self.found, self.reading, self.known_classes)
        if self._kind == "table":
            if self.training:
                require_recordings_apart(readers)
            point_out_loose_ends(readers, bool(self.reading.get("several_labels")))
        return readers
