"""Types that check the arguments of several families."""

from typing import Annotated

from pydantic import Field, PositiveInt

ClassCount = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Pair = tuple[PositiveInt, PositiveInt]
Triple = tuple[PositiveInt, PositiveInt, PositiveInt]
