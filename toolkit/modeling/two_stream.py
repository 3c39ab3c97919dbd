"""A recognizer with one backbone for what a clip shows, and another for how it moves."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor
from pydantic import PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.modeling.weights.pretrained import load_pretrained
from toolkit.registry import BACKBONES, RECOGNIZERS

TILES = 4


@RECOGNIZERS.register()
class RecognizerTwoStream(Recognizer):
    """Takes the `[N, scenes + moments, 3, H, W]` of the op MotionSheets.

    `backbone` reads the scenes, and `motion_backbone` each tile of the sheets. The head gets their means over time.
    """

    fixed_shape = True

    def __init__(
        self,
        backbone: dict[str, Any],
        motion_backbone: dict[str, Any],
        head: dict[str, Any],
        scenes: PositiveInt,
        moments: PositiveInt,
    ) -> None:
        super().__init__(backbone, head)
        self.scenes, self.moments = scenes, moments
        self.motion_backbone = BACKBONES.build(motion_backbone, where="MODEL.motion_backbone")
        self.streams = {"appearance": self.backbone.out_channels, "motion": TILES * self.motion_backbone.out_channels}
        if (channels := sum(self.streams.values())) != self.head.in_channels:
            raise ConfigError(f"MODEL.head.in_channels is {self.head.in_channels}. Set it to {channels}.")
        if source := motion_backbone.get("pretrained"):
            load_pretrained(self.motion_backbone, source)

    def forward_net(self, x: Tensor) -> Tensor:
        return self.head(paddle.concat([stream.mean(axis=1) for stream in self.embed_frames([x])], axis=1))

    def embed_frames(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Each stream's features `[N, frames, D]`, before their mean over time."""
        x = inputs[0]
        self.check_clip_frames(x.shape[1])
        side = x.shape[-1] // 2
        sheets = x[:, self.scenes :].reshape([-1, *x.shape[2:]])
        tiles = [tile for row in (sheets[:, :, :side], sheets[:, :, side:]) for tile in row.split(2, axis=3)]
        motion = self.motion_backbone(paddle.stack(tiles, axis=1).reshape([-1, 3, side, side]))
        appearance = self.backbone(x[:, : self.scenes].reshape([-1, *x.shape[2:]]))
        return [
            _pooled(appearance).reshape([-1, self.scenes, self.streams["appearance"]]),
            _pooled(motion).reshape([-1, self.moments, self.streams["motion"]]),
        ]

    def check_clip_frames(self, frames: int) -> None:
        if frames != self.scenes + self.moments:
            raise ConfigError(
                f"MODEL takes {self.scenes} scenes and {self.moments} moments, but the pipeline makes {frames} "
                "pictures. Give MODEL and MotionSheets the same numbers."
            )

    def _check_fit(self) -> None:
        """The head fits both backbones together, which the constructor checks once it has built the second."""


def _pooled(features: Tensor) -> Tensor:
    return features.mean(axis=[2, 3]) if features.ndim == 4 else features
