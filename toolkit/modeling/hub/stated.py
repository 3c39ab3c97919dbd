"""Settings from a stranger's JSON file."""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import BaseModel, BeforeValidator, PositiveInt, ValidationError

from toolkit.errors import WeightsError

Settings = TypeVar("Settings", bound=BaseModel)


def _one_side(size: Any) -> Any:
    sides = [size.get("height"), size.get("width")] if isinstance(size, dict) else size
    if not isinstance(sides, list):
        return size
    if len(sides) != 2 or sides[0] != sides[1]:
        raise ValueError("It must be a square")
    return sides[0]


Square = Annotated[PositiveInt, BeforeValidator(_one_side)]


def parsed(kind: type[Settings], values: Mapping[str, Any], where: str) -> Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        refuse(where, key, values.get(key), fault["msg"].removeprefix("Value error, "))


def refuse(where: str, key: str, value: object, reason: str) -> NoReturn:
    raise WeightsError(f"{where} has {key}: {value!r:.80}, which Reelkit cannot follow. {reason}.")
