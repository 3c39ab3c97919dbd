"""The section ALARMS: which classes matter, and how their thresholds are set."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError, field_validator

from toolkit.config.section import Section
from toolkit.errors import ConfigError

_PER_HOUR = re.compile(r"(\d+\.?\d*|\.\d+) ?/ ?h")


class AlarmKeys(Section):
    classes: list[str] | None = None
    false_alarms: float | str | None = None
    recall: float | None = Field(None, gt=0, le=1)
    threshold: float | None = Field(None, ge=0, le=1)

    @field_validator("false_alarms")
    @classmethod
    def _require_a_rate(cls, rate: float | str | None) -> float | str | None:
        if rate is None or (_PER_HOUR.fullmatch(rate) if isinstance(rate, str) else 0 <= rate < 1):
            return rate
        raise ValueError("Input should be a share below 1, such as 0.05, or a number an hour, such as 2/h")

    @property
    def false_alarm_share(self) -> float | None:
        return None if isinstance(self.false_alarms, str) else self.false_alarms

    @property
    def false_alarms_per_hour(self) -> float | None:
        return float(self.false_alarms.partition("/")[0]) if isinstance(self.false_alarms, str) else None


def alarm_keys(cfg: Mapping[str, Any]) -> AlarmKeys:
    """The config of an export has not been checked, so this checks the section."""
    try:
        return AlarmKeys.model_validate(cfg.get("ALARMS") or {})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"{'.'.join(map(str, ['ALARMS', *fault['loc'][:1]]))}: {fault['msg']}.") from error
