"""The file in which a fit keeps what an update needs. It is laid out as weights are, and may come from a stranger."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from toolkit.errors import WeightsError
from toolkit.fitting.descriptors.over_time import Series
from toolkit.fitting.shelf import MOST_BYTES, Column, Shelf
from toolkit.fitting.store import digest_of
from toolkit.modeling.weights.files import NewerFormatError, read_arrays, read_metadata, write_weights

VERSION = 1
MOST_SAMPLES = 100_000
_PARTS = ("owners", "numbers", "values")

Seconds = Annotated[float, Field(ge=0, le=1e8)]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class KeptSample(_Stored):
    """`digest` is that of all of its file, `fingerprint` as in `Provenance`, and `name` its path within the data."""

    digest: str
    fingerprint: Annotated[str, Field(pattern="^([0-9a-f]{16})?$")]
    name: str
    labels: list[NonNegativeInt]
    held_out: bool
    group: str | None = None
    range: tuple[Seconds, Seconds] | None = None

    def but(self, **changes: object) -> "KeptSample":
        return self.model_copy(update=changes)


class KeptRecording(_Stored):
    """As in a `Timeline`."""

    seconds: Seconds
    spans: list[tuple[Seconds, Seconds, NonNegativeInt]]
    complete: bool
    quiet: list[tuple[Seconds, Seconds]]


class Contents(_Stored):
    """`model` is the digest of the weights' last layer, and `drawn` says that the user gave no validation set."""

    model: str
    seed: int
    drawn: bool
    pattern: str | None = None
    samples: list[KeptSample] = Field(min_length=1)
    recordings: dict[str, KeptRecording] = {}
    columns: list[Column] = Field(min_length=1, max_length=2100)
    keys: list[str]


def model_digest(head: Mapping[str, np.ndarray]) -> str:
    return digest_of(*(head[name].tobytes() for name in sorted(head)))


def write_kept(path: Path, contents: Contents, shelf: Shelf) -> None:
    arrays, places = dict[str, np.ndarray](), {key: place for place, key in enumerate(contents.keys)}
    for number, column in enumerate(contents.columns):
        entries = shelf.columns[column]
        owners = np.repeat([places[key] for key in entries], [len(each.numbers) for each in entries.values()])
        parts = owners, *map(np.concatenate, zip(*entries.values(), strict=True))
        arrays |= {f"{number}.{name}": part for name, part in zip(_PARTS, parts, strict=True)}
    write_weights(path, arrays, {"kept": VERSION, **contents.model_dump(mode="json", exclude_none=True)})


def read_contents(path: Path) -> Contents:
    """It reads only the file's end."""
    stored = read_metadata(path) or {}
    if not isinstance(version := stored.get("kept"), int):
        raise damaged(path, "it is cut short, or of another kind")
    if version > VERSION:
        raise NewerFormatError(
            f"{path} has version {version}, and this Reelkit reads up to {VERSION}. Upgrade Reelkit."
        )
    try:
        return Contents.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, fault['loc'])):.100}: {fault['msg']}") from error


def read_shelf(path: Path, contents: Contents) -> Shelf:
    if path.stat().st_size > 2 * MOST_BYTES:
        raise damaged(path, "it is larger than any that a fit writes")
    arrays, shelf, absent = read_arrays(path), Shelf(), np.empty(0)
    for number, column in enumerate(contents.columns):
        owners, numbers, values = (arrays.get(f"{number}.{name}", absent) for name in _PARTS)
        if not (
            [part.dtype.kind for part in (owners, numbers, values)] == ["i", "i", "f"]
            and values.ndim == 2
            and owners.shape == numbers.shape == values.shape[:1] != (0,)
            and 0 <= owners.min() <= owners.max() < len(contents.keys)
            and len(starts := np.flatnonzero(np.diff(owners, prepend=-1))) <= len(contents.keys)
            and np.isfinite(values).all()
        ):
            raise damaged(path, f"the numbers of {column.descriptor:.100} are malformed")
        parts = zip(owners[starts].tolist(), np.split(numbers, starts[1:]), np.split(values, starts[1:]), strict=True)
        shelf.columns[column] = {contents.keys[owner]: Series(*series) for owner, *series in parts}
    return shelf


def damaged(path: Path, fault: str) -> WeightsError:
    return WeightsError(f"{path} is damaged ({fault}). Copy it again, or fit anew on all of the data.")
