"""What a descriptor must offer. Importing this does not load Paddle."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.registry import DESCRIPTORS

if TYPE_CHECKING:
    from paddle import nn

_MOST_NETWORKS, MOST_NUMBERS = 10, 50_000_000

Seen = TypeVar("Seen")
"""What a descriptor is given: the `Footage` of pictures, or the `Poses` of a skeleton."""


@dataclass(frozen=True)
class Descriptor(Generic[Seen]):
    """Its fields are its arguments in a config. Stored models rely on its numbers, so those must not change."""

    kind: ClassVar[str] = ""
    """Spare time goes to more descriptors of the kinds that have helped."""

    @property
    def looks_at(self) -> str:
        """For the report."""
        return ""

    @property
    def channels(self) -> dict[str, int]:
        """The name and the length of each vector."""
        raise NotImplementedError

    def describe(self, footage: Seen) -> Mapping[str, np.ndarray]:
        """A vector for each channel. Called from several threads at once."""
        raise NotImplementedError

    @property
    def base(self) -> Descriptor:
        """The descriptor that looks at the frames: itself, unless it only pools another's numbers."""
        return self

    @property
    def takes(self) -> str:
        """Descriptors that are used together must agree on it."""
        return "pictures"

    @property
    def width(self) -> int:
        return sum(self.channels.values())

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what `measure` gives."""
        return (self.width,)

    def measure(self, footage: Seen) -> np.ndarray:
        """What the pipeline hands to the model."""
        vectors = self.describe(footage)
        row = np.concatenate([np.ravel(vectors[name]) for name in self.channels], dtype=np.float32)
        if row.shape != self.shape:
            raise ConfigError(f"{self} gives {len(row)} numbers, but its channels add up to {self.width}.")
        if not np.isfinite(row).all():
            raise DataError(f"{self} gives numbers that are not finite.")
        return row

    def section(self) -> dict[str, Any]:
        return {"name": type(self).__name__, **{field.name: getattr(self, field.name) for field in fields(self)}}

    def __str__(self) -> str:
        name, *arguments = self.section().values()
        return f"{name}({', '.join(map(str, arguments))})" if arguments else str(name)


@dataclass(frozen=True)
class NetworkDescriptor(Descriptor):
    """`measure` gives pictures of `shape`, with values from 0 to 255, and a frozen network makes the channels."""

    pretrained: str | None = None

    @property
    def gflops(self) -> float:
        """For one clip. It spares the download of a network that the budget cannot run; 0 is unknown."""
        return 0.0

    def network(self) -> nn.Layer:
        """A layer from `[N, *shape]` to `[N, width]`, with the weights of `pretrained`."""
        raise NotImplementedError


def require_one_kind(descriptors: Sequence[Descriptor], where: str) -> None:
    if len(kinds := {each.takes: each for each in descriptors}) > 1:
        uses = " and ".join(f"{each} takes {kind}" for kind, each in kinds.items())
        raise ConfigError(f"{where}: {uses}. Keep the descriptors of one kind.")


def build_descriptors(sections: Sequence[Mapping[str, Any]], where: str) -> list[Descriptor]:
    built = [DESCRIPTORS.build(section, f"{where}.{place}") for place, section in enumerate(sections)]
    for place, descriptor in enumerate(built):
        if not isinstance(descriptor, Descriptor):
            raise ConfigError(f"{where}.{place}: {sections[place]['name']} must be a subclass of Descriptor.")
        if str(descriptor) in map(str, built[:place]):
            raise ConfigError(f"{where}.{place}: {descriptor} is listed twice.")
    require_one_kind(built, where)
    networks = sum(isinstance(each.base, NetworkDescriptor) for each in built)
    if networks > _MOST_NETWORKS or sum(math.prod(each.shape) for each in built) > MOST_NUMBERS:
        raise ConfigError(f"{where}: the limits are {_MOST_NETWORKS} networks, and {MOST_NUMBERS:,} numbers a sample.")
    return built
