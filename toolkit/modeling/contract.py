"""What training, testing and exporting ask of a model. Importing this does not load Paddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from paddle import Tensor, nn


class Classifier(Protocol):
    """A `paddle.nn.Layer` with these members. Subclasses of the built-in recognizers have them all."""

    num_classes: int
    returns_probabilities: bool
    """Whether test mode has applied the softmax already."""
    fixed_shape: bool
    """Whether it has weights for one clip length or crop size only, which rules out multigrid."""

    def __call__(self, batch: Sequence[Tensor], mode: str) -> Any:
        """`[*inputs, *labels]` gives a dict with `loss` in train and valid mode, and scores in test and infer mode."""

    def embed(self, inputs: Sequence[Tensor]) -> Tensor:
        """`[N, D]`: what the last layer is given."""

    def classifier_names(self) -> list[str]:
        """The state keys of the last layer."""

    def check_clip_frames(self, frames: int) -> None:
        """Raise a ConfigError unless one view may have this many frames."""

    def set_clip_frames(self, frames: int) -> None: ...

    def train(self) -> None: ...

    def eval(self) -> None: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def sublayers(self, include_self: bool = False) -> list[nn.Layer]: ...
