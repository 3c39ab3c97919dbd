"""What a request asks about its upload."""

from collections.abc import Iterable

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

_MOST_FRAMES = 120


class Question(BaseModel, allow_inf_nan=False):
    topk: int = Field(5, ge=1)
    window: float | None = Field(None, gt=0, description="Seconds; adds `windows`")
    stride: float | None = Field(None, gt=0, description="Seconds between windows")
    timeline: bool = Field(False, description="Add `windows` as long as the model's training clips")
    events: bool = Field(False, description="Add `events` and `shares`, which a long video gets unasked")
    frames: int = Field(0, ge=0, le=_MOST_FRAMES, description="Add up to this many small `frames`")


def question_of(parameters: Iterable[tuple[str, str]]) -> Question:
    """From the URL and the form alike. One with two values is refused, since either would be dropped in silence."""
    given: dict[str, str] = {}
    for name, value in parameters:
        if name in Question.model_fields and given.setdefault(name, value) != value:
            raise HTTPException(422, f"{name} is given two values. Send one.")
    try:
        question = Question.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
    if question.stride and not (question.window or question.timeline or question.events):
        raise HTTPException(422, "stride needs a window.")
    return question
