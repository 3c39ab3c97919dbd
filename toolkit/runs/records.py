"""Opens the versioned records that travel in weights and exports."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from toolkit.errors import WeightsError

Record = TypeVar("Record", bound=BaseModel)


def read_record(kind: type[Record], stored: Any, newest: int) -> Record:
    what = f"The model's {kind.__name__.lower()}"
    version = stored.get("version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > newest:
        raise WeightsError(f"{what} has version {version}, and this Reelkit reads up to {newest}. Upgrade Reelkit.")
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WeightsError(f"{what} is damaged at {list(fault['loc'])}: {fault['msg']}.") from error
