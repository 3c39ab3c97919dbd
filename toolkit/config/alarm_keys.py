"""The section ALARMS: which classes matter, and how their thresholds are set."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, ValidationError, field_validator

from toolkit.config.section import Section
from toolkit.errors import ConfigError

_PER_HOUR = re.compile(r"(\d+\.?\d*|\.\d+) ?/ ?h")
_WANTED = {
    "false_alarms": "a share below 1, such as 0.05, or a number an hour, such as 2/h",
    "recall": "a share above 0 and up to 1, such as 0.9",
    "threshold": "a probability from 0 to 1",
}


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
        raise ValueError(f"Input should be {_WANTED['false_alarms']}")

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


def alarm_overrides(
    alarm: str | Sequence[str] | None = None,
    false_alarms: float | str | None = None,
    recall: float | str | None = None,
    threshold: float | str | None = None,
) -> list[str]:
    """The flags of these names, as after `-o`. In `alarm`, a name that holds a comma goes in double quotes."""
    values: dict[str, object] = {}
    for key, value in {"false_alarms": false_alarms, "recall": recall, "threshold": threshold}.items():
        if value is not None:
            values[key] = _number(str(value).strip())
            try:
                AlarmKeys.model_validate(values)
            except ValidationError as error:
                raise ConfigError(f"--{key} is {value}. Give {_WANTED[key]}.") from error
    if alarm is not None:
        names = next(csv.reader(alarm.splitlines(), skipinitialspace=True), []) if isinstance(alarm, str) else alarm
        if not (classes := [text for name in names if (text := str(name).strip())]):
            raise ConfigError("--alarm is empty. Give the names of classes, with commas between them.")
        values["classes"] = classes
    # A flag replaces the way in which a config sets its thresholds.
    unset = dict.fromkeys(_WANTED) if values.keys() & _WANTED else {}
    return [f"ALARMS.{key}={json.dumps(value, ensure_ascii=False)}" for key, value in (unset | values).items()]


def _number(text: str) -> float | str:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text
