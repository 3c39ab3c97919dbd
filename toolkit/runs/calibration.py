"""What a run measures once its model is trained, and what predicting then needs beside the weights."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError

from toolkit.errors import WeightsError

VERSION = 1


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

    @classmethod
    def read(cls, stored: Any) -> "Calibration":
        version = stored.get("version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise WeightsError(
                f"The model's calibration has version {version}, and this Reelkit reads up to {VERSION}. "
                "Upgrade Reelkit."
            )
        try:
            return cls.model_validate(stored or {})
        except ValidationError as error:
            fault = error.errors()[0]
            raise WeightsError(
                f"The model's calibration is damaged at {list(fault['loc'])}: {fault['msg']}."
            ) from error

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
