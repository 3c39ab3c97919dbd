"""The dataset behind `--data`."""

import logging
import os
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.source import ImageSource
from toolkit.loader.sources.folders import scan_classes
from toolkit.loader.sources.samples import Content, Reader
from toolkit.registry import DATASETS

logger = logging.getLogger(__name__)


@DATASETS.register()
class FolderDataset(Reader):
    """`root/<class>/*`: all of it, only the paths in DATASET.held_out, or the rest."""

    def __init__(
        self,
        root: Path,
        images: bool = False,
        part: Literal["all", "held_out", "rest"] = "all",
        held_out: list[str] | None = None,
        num_ensemble_views: PositiveInt = 1,
        num_spatial_crops: PositiveInt = 1,
    ) -> None:
        self.root = Path(os.path.expanduser(root))
        self.images = images
        classes = scan_classes(self.root, images)
        self.class_names = list(classes)
        self._samples = [sample for samples in classes.values() for sample in samples]
        if part != "all":
            self._keep(part == "held_out", set(held_out or ()))
        self.labels = [sample.partition("/")[0] for sample in self._samples]

    def origin(self, index: int) -> str:
        return str(self.root / self.labels[index])

    def path(self, index: int) -> str:
        return os.path.join(self.root, self._samples[index])

    def load(self, index: int) -> Content:
        return ImageSource(self.path(index)) if self.images else self.path(index)

    def _keep(self, held: bool, held_out: set[str]) -> None:
        self._samples = [sample for sample in self._samples if (sample in held_out) == held]
        if held and not self._samples:
            raise DataError(f"{self.root}: none of the samples in DATASET.held_out is there. Put them back.")
        if held and (gone := held_out.difference(self._samples)):
            logger.warning("%s: %d held-out samples are no longer there, such as %s.", self.root, len(gone), min(gone))
