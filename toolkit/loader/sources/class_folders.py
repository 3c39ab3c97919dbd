"""Class folders: `DIR/<class>/*`."""

import os
from pathlib import Path

from pydantic import PositiveInt

from toolkit.errors import DataError
from toolkit.loader.sources.labels import in_class_order
from toolkit.loader.sources.left_out import LeftOut, say_once, some
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.samples import Content, Part, Reader, Unlabelled
from toolkit.loader.sources.walk import AMONG_SKELETONS, SKELETON, Walk, entries, may_matter
from toolkit.registry import DATASETS

_LAYOUTS = "Lay it out as DIR/<class>/* or DIR/{train,val,test}/<class>/*, or give a table of paths and labels."


@DATASETS.register()
class FolderDataset(Reader):
    """`root/<class>/*`: all of it, only the paths in `held_out`, or the rest. `read_samples` picks the `part`."""

    def __init__(
        self,
        root: Path,
        images: bool = False,
        part: Part = "all",
        held_out: list[str] | None = None,
        num_ensemble_views: PositiveInt = 1,
        num_spatial_crops: PositiveInt = 1,
        skeletons: bool = False,
    ) -> None:
        self.root, self.part = Path(os.path.expanduser(root)), part
        folders, files = entries(self.root)
        by_name = {os.path.basename(folder): folder for folder in folders}
        found, empty, self.labels = Walk(images, skeletons), [], []
        for name in in_class_order(list(by_name)):
            count = len(found.add(by_name[name], is_class=True).samples) - len(self.labels)
            self.labels += [canonical(name)] * count
            empty += [] if count else [name]
        if found.faults:
            raise found.faults[0]
        if found.borrowed == len(found.samples):
            raise Unlabelled(f"{self.root}: {_why_empty(folders, found)}")
        if pictures := [path for path, why in found.left_out if why == AMONG_SKELETONS]:
            raise DataError(
                f"{self.root}: its class folders mix skeletons with pictures or videos: {some(pictures)}. "
                "A model takes one kind, so move the other out."
            )
        if empty:
            say_once(f"{self.root}: these folders hold no samples, and are left out: {', '.join(empty)}.")
        self._paths, self._start = found.samples, len(os.path.join(self.root, ""))
        self.class_names = in_class_order(self.labels)
        self.left_out = found.left_out + [LeftOut(file, "in no class folder") for file in files if may_matter(file)]

    def origin(self, index: int) -> str:
        return str(self.root / self.folder(index))

    def path(self, index: int) -> str:
        return self._paths[index]

    def key(self, index: int) -> str:
        return canonical(self._paths[index][self._start :]).replace(os.sep, "/")

    def folder(self, index: int) -> str:
        """The class's name as the disk spells it."""
        return self._paths[index][self._start :].partition(os.sep)[0]

    def load(self, index: int) -> Content:
        return self.path(index)


def _why_empty(folders: list[str], found: Walk) -> str:
    if not folders:
        return f"it has no class folders. {_LAYOUTS}"
    if found.skeletons:
        return f"its class folders hold no .npy files, and the model takes skeletons. {_LAYOUTS}"
    wanted, other = ("images", "videos") if found.images else ("videos or folders of frames", "images")
    if any(Walk(not found.images).add(folder, is_class=True).samples for folder in folders):
        return f"its class folders hold {other}, and the config is for {wanted}. Use a config for {other}."
    if any(why == SKELETON for _, why in found.left_out):
        return f"its class folders hold {SKELETON}. Save each skeleton as .npy, and give --data with no config."
    return f"its class folders hold no {wanted}. {_LAYOUTS}"
