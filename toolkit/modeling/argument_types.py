"""Types that check the arguments of several families."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

ClassCount = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Pair = tuple[PositiveInt, PositiveInt]
Triple = tuple[PositiveInt, PositiveInt, PositiveInt]
Activation = Literal["gelu", "gelu_tanh", "quick_gelu", "relu", "silu", "swiglu"]
