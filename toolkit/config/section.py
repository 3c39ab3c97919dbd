"""The base of every section whose keys are fixed."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, protected_namespaces=(), defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_a_switch_as_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = str(cls.model_fields[str(info.field_name)].annotation)
        if isinstance(value, bool) and not any(kind in annotation for kind in ("bool", "Any", "True", "False")):
            raise ValueError("Input should not be true or false")
        return value
