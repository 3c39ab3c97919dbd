"""The splits, class ids and held-out samples that `--data` makes of class folders."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from toolkit.errors import DataError, suggest
from toolkit.loader.sources.folders import empty_classes, hold_out, scan_classes, split_folders

logger = logging.getLogger(__name__)


@dataclass
class FolderSplits:
    """`known_*` come from an earlier run, and `trained` says that its config was at hand."""

    root: Path
    images: bool
    seed: int
    training: bool
    known_classes: Sequence[str] = ()
    known_held_out: Sequence[str] = ()
    trained: bool = False
    known_root: str | None = None
    _scans: dict[str, dict[str, list[str]]] = field(default_factory=dict, init=False)

    def sources(self) -> dict[str, dict[str, Any]]:
        """A DATASET section for each split."""
        sources: dict[str, dict[str, Any]] = {
            split: {"format": "FolderDataset", "root": str(folder), "images": self.images}
            for split, folder in self._folders.items()
        }
        if self.held_out:
            whole = sources["train"]
            sources |= {"train": whole | {"part": "rest"}, "valid": whole | {"part": "held_out"}}
        tested = sources.get("test") or sources.get("valid") or (None if self.training else sources["train"])
        if tested and not self.training and "part" not in tested and self._was_trained_on(tested["root"]):
            logger.warning("%s: the model was trained on this folder, so its score there is too good.", tested["root"])
        return sources | {"test": tested} if tested else sources

    def class_names(self) -> list[str]:
        """A model keeps its classes in a test. Training takes the folders', and keeps their ids if they are known."""
        names, owner = list(self.known_classes), "the model"
        if self.training or not names:
            first = next(iter(self._folders))
            owner = str(self._folders[first])
            names = names if set(names) == set(self._classes(first)) else list(self._classes(first))
        if not self.training and not self.known_classes:
            logger.warning(
                "No class names are stored, so ids follow the sorted folders of %s. "
                "If the model numbers its classes otherwise, set DATASET.label_list.",
                owner,
            )
        for split in self._folders if self.training else list(self._folders)[-1:]:
            if unknown := next((name for name in self._classes(split) if name not in names), None):
                raise DataError(
                    f"{self._folders[split] / unknown}: {owner} has no class '{unknown}'. {suggest(unknown, names)} "
                    "Rename or remove the folder."
                )
        if len(names) < 2:
            raise DataError(f"{owner}: its only class is '{names[0]}'. Give each of two or more classes a folder.")
        return names

    @cached_property
    def held_out(self) -> list[str] | None:
        """The training folder's samples that stand in for a validation folder."""
        if "train" not in self._folders or "valid" in self._folders:
            return None
        present = (sample for samples in self._classes("train").values() for sample in samples)
        if not set(self.known_held_out).isdisjoint(present):
            return self._carried_over()
        tested = not self.training and "test" not in self._folders
        if tested and self.known_held_out and self._was_trained_on(self._folders["train"]):
            raise DataError(
                f"{self._folders['train']}: the model was trained on this folder, and none of the samples held out "
                f"for its test is there, such as {self.known_held_out[0]}. Put them back, or test another folder."
            )
        if not self.training and (self.trained or self.known_held_out):
            return None  # The model was trained on other data, so all of this folder can test it.
        return hold_out(self._classes("train"), self.seed) or None

    def _carried_over(self) -> list[str]:
        """The earlier run's held-out samples. Training adds a share of each class that is new since then."""
        folder, classes = self._folders["train"], self._classes("train")
        if self.known_root and not self._was_trained_on(folder):
            logger.warning(
                "%s has file names in common with %s, so it counts as a copy, and the same samples are held out. "
                "To test on all of it, move its class folders into a folder named test.",
                folder,
                self.known_root,
            )
        if not self.training or not self.known_classes:
            return list(self.known_held_out)
        kept = [sample for sample in self.known_held_out if sample.partition("/")[0] in classes]
        drawn = hold_out(classes, self.seed)
        return kept + [sample for sample in drawn if sample.partition("/")[0] not in self.known_classes]

    def _was_trained_on(self, folder: str | Path) -> bool:
        return self.known_root is not None and os.path.realpath(folder) == os.path.realpath(self.known_root)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        found = split_folders(self.root, self.images) or {"train": self.root}
        return {split: found[split] for split in ("train", "valid", "test") if split in found}

    def _classes(self, split: str) -> dict[str, list[str]]:
        if split not in self._scans:
            folder = self._folders[split]
            self._scans[split] = scan_classes(folder, self.images)
            if empty := empty_classes(folder, self._scans[split]):
                logger.warning("%s: these folders hold no samples, and are left out: %s.", folder, ", ".join(empty))
        return self._scans[split]
