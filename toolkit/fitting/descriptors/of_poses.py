"""What all descriptors of skeletons share: their arguments, the checks of a sequence, and how people are joined."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from toolkit.errors import DataError
from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.poses import Person, Poses
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.skeleton import MOST_COORDINATES, MOST_JOINTS, SkeletonSource

MOST_DESCRIBED = 4
Channels = Mapping[str, np.ndarray]

_ORDERS = {"busiest": "the busiest person first", "listed": "people as listed", "any": "people in any order"}


@dataclass(frozen=True)
class PoseDescriptor(Descriptor[Poses]):
    """For sequences of `joints` with `columns` numbers each, of which the first `axes` are a place.

    It describes each person alone. `order` says how up to `people` of them are joined.
    """

    joints: Annotated[int, Field(gt=0, le=MOST_JOINTS)] = 1
    columns: Annotated[int, Field(gt=0, le=MOST_COORDINATES)] = 3
    axes: Annotated[int, Field(gt=0, le=3)] = 3
    up: Annotated[int, Field(ge=0)] = 1
    people: Annotated[int, Field(gt=0, le=MOST_DESCRIBED)] = 1
    order: Literal["busiest", "listed", "any"] = "busiest"

    def __post_init__(self) -> None:
        if not self.up < self.axes <= self.columns:
            raise ValueError("axes cannot be more than columns, and up must be one of the axes, counting from 0.")

    def of_person(self, person: Person) -> Channels:
        """An array for each channel, whose size must not depend on the sequence's length."""
        raise NotImplementedError

    @property
    def channels(self) -> dict[str, int]:
        return _channels(self)

    @property
    def looks_at(self) -> str:
        return f"{(type(self).__doc__ or '').partition('.')[0]}{f', with {_ORDERS[self.order]}' * (self.people > 1)}"

    @property
    def takes(self) -> str:
        return f"skeletons (joints: {self.joints}, columns: {self.columns}, people: {self.people})"

    def example(self, seed: int) -> SkeletonSource:
        return SkeletonSource.example(seed, self.joints, self.columns, min(self.people, 2))

    def read(self, source: SkeletonSource) -> Poses:
        source.require_joints(self.joints)
        if (own := source.joints.shape[3]) != self.columns:
            raise DataError(f"{source.path}: a joint has {own} numbers, and the model takes {self.columns}.")
        poses = Poses(source.joints)
        if len(poses.people(self.axes)) > self.people:
            say_once(source.path, f"it has more people than the model's {self.people}, so those who move most are used")
        return poses

    def describe(self, footage: Poses) -> Channels:
        people = footage.people(self.axes)
        busiest = sorted(people, key=lambda person: -person.activity)[: self.people]
        chosen = sorted(busiest, key=people.index) if self.order == "listed" else busiest
        each = [self.of_person(person) for person in chosen]
        stacks = {name: np.stack([own[name] for own in each]) for name in each[0]}
        if self.order == "any":
            return {name: np.stack([stack.min(axis=0), stack.max(axis=0)]) for name, stack in stacks.items()}
        # Someone who is there stands in for the absent, since zeros would dwarf every other difference.
        return {name: stack[np.arange(self.people) % len(stack)] for name, stack in stacks.items()}

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.axes}D{f', {self.order}' * (self.people > 1 or self.order != 'busiest')})"


@cache
def _channels(descriptor: PoseDescriptor) -> dict[str, int]:
    return {name: each.size for name, each in descriptor.describe(Poses(descriptor.example(0).joints)).items()}
