"""What one server takes on."""

import os

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from toolkit.errors import ConfigError

_PREFIX = "REELKIT_MAX_"


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    upload_mb: PositiveFloat = 256
    video_seconds: PositiveFloat = 600
    frames: PositiveInt = 72_000
    megapixels: PositiveFloat = 50
    windows: PositiveInt = 600
    overlap: PositiveInt = 10
    requests: PositiveInt = 32
    header_seconds: PositiveFloat = 10
    upload_seconds: PositiveFloat = 300
    work_seconds: PositiveFloat = 120

    @classmethod
    def from_environment(cls) -> "Limits":
        """The defaults, changed by variables such as REELKIT_MAX_UPLOAD_MB."""
        given = {name: os.environ.get(_PREFIX + name.upper()) for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            fault = error.errors()[0]
            variable = _PREFIX + str(fault["loc"][0]).upper()
            raise ConfigError(f"{variable} is {fault['input']!r}. {fault['msg']}.") from error
