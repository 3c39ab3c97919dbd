"""What a run measures once its model is trained, and what predicting then needs beside the weights."""

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, field_validator

from toolkit.runs.records import read_record

VERSION = 1

SMALLEST_SIDE, LARGEST_SIDE, MOST_SIGNATURES = 16, 64, 600
_SIGNATURE_LENGTH, _STEPS = 39, 16


class EventSettings(BaseModel):
    """How scores over time become events. Times are in seconds."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    window: PositiveFloat
    step: PositiveFloat
    smoothing: Annotated[float, Field(ge=0)] = 0
    """How far to each side the windows are averaged."""
    shortest: Annotated[float, Field(ge=0)] = 0
    """The shortest event, and the shortest pause between two of one class."""
    thresholds: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    """By class id. Without them the likeliest class is taken."""
    alarms: list[NonNegativeInt] | None = None
    """The ids of the only classes that are events."""


class Familiarity(BaseModel):
    """What the training footage looks like, by the numbers of inference/signature.py."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    side: Annotated[int, Field(ge=SMALLEST_SIDE, le=LARGEST_SIDE)]
    """Of the thumbnails that are measured."""
    reach: PositiveFloat
    """The distance from the training samples beyond which footage is unfamiliar."""
    least_motion: Annotated[float, Field(ge=0)]
    """A clip with less is unfamiliar too."""
    signatures: Annotated[str, Field(min_length=1, max_length=MOST_SIGNATURES * _SIGNATURE_LENGTH * 4 // 3)]
    """The appearance of some training samples: base64 of an int8 row for each, in sixteenths."""

    @classmethod
    def of(cls, appearances: np.ndarray, **limits: Any) -> "Familiarity":
        rows = (appearances * _STEPS).round().clip(-128, 127).astype(np.int8)
        return cls(signatures=base64.b64encode(rows.tobytes()).decode(), **limits)

    def appearances(self) -> np.ndarray:
        return _rows(self.signatures) / _STEPS

    @field_validator("signatures")
    @classmethod
    def _are_whole_rows(cls, text: str) -> str:
        if not len(_rows(text)):
            raise ValueError("there are none")
        return text


def _rows(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), np.int8).reshape(-1, _SIGNATURE_LENGTH)


class Calibration(BaseModel):
    """A part is None where the run had no way to measure it, as in weights from elsewhere."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = VERSION

    clip_seconds: PositiveFloat | None = None
    """The median length of the training clips."""
    events: EventSettings | None = None
    """Of a model that was trained on time ranges."""

    thresholds: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    """For each class, the probability from which it is among an answer's `labels`."""

    alarms: list[NonNegativeInt] | None = None
    """The ids of the classes that matter, if the user has named some."""

    familiarity: Familiarity | None = None

    @classmethod
    def read(cls, stored: Any) -> "Calibration":
        return read_record(cls, stored or {}, VERSION)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
