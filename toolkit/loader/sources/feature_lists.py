"""YouTube-8M's features: a list of pickles, each with its own labels."""

import os
from functools import cached_property
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from toolkit.errors import DataError
from toolkit.loader.media.array_files import read_array_file
from toolkit.loader.media.features import with_text_keys
from toolkit.loader.media.record import numbers
from toolkit.loader.sources.labels import require_room_for_flags
from toolkit.loader.sources.places import find_base
from toolkit.loader.sources.samples import Reader
from toolkit.loader.sources.text import is_comment, numbered_lines
from toolkit.registry import DATASETS


@DATASETS.register()
class FeatureDataset(Reader):
    """Each line of the list starts with the path of one video's pickle."""

    joins_labels = True

    def __init__(
        self,
        file_path: Path,
        data_prefix: str | Path | None = None,
        suffix: str | None = None,
        label_offset: NonNegativeInt = 0,
        list_encoding: str | None = None,
        num_classes: PositiveInt | None = None,
    ) -> None:
        self.file, self.label_offset = Path(os.path.expanduser(file_path)), label_offset
        lines = [line for _, line in numbered_lines(self.file, list_encoding) if line and not is_comment(line)]
        if not lines:
            raise DataError(f"{self.file} lists no samples.")
        require_room_for_flags(len(lines), num_classes or 1, self.file)
        whole = [line if line.endswith(".pkl") else line.split()[0] for line in lines]  # A path may hold spaces.
        self._paths = [path + (suffix or "") for path in whole]
        self._base, _ = find_base(self.file, os.fspath(data_prefix or ""), self._paths)

    @cached_property
    def labels(self) -> list[str]:
        """Every pickle is read for them, so a bad one stops the run before it starts."""
        return [self._labels_in(self.path(index)) for index in range(len(self._paths))]

    def load(self, index: int) -> str:
        return self.path(index)

    def path(self, index: int) -> str:
        return os.path.join(self._base, self._paths[index])

    def key(self, index: int) -> str:
        return self._paths[index]

    def _labels_in(self, path: str) -> str:
        content = read_array_file(path)
        ids = with_text_keys(content).get("label") if isinstance(content, dict) else None
        return ";".join(map(str, numbers(ids, path, "its label").ravel().tolist()))
