"""A recognizer with two backbones, whose features one head classifies."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor
from pydantic import NonNegativeInt, PositiveInt

from toolkit.errors import ConfigError
from toolkit.modeling.recognizer_base import Recognizer
from toolkit.modeling.weights.pretrained import load_pretrained
from toolkit.modeling.weights.settings import build_backbone
from toolkit.registry import RECOGNIZERS

TILES = 4


@RECOGNIZERS.register()
class RecognizerTwoStream(Recognizer):
    """Takes `[N, scenes + moments, 3, H, W]`, as the op MotionSheets makes it, or an image as one scene.

    `backbone` reads the scenes. `second_backbone` reads each tile of the moments' sheets, or the scenes too if there
    are no moments. The head gets both streams' means over time.
    """

    fixed_shape = True

    def __init__(
        self,
        backbone: dict[str, Any],
        second_backbone: dict[str, Any],
        head: dict[str, Any],
        scenes: PositiveInt = 1,
        moments: NonNegativeInt = 0,
    ) -> None:
        super().__init__(backbone, head)
        self.scenes, self.moments = scenes, moments
        self.second_backbone = build_backbone(second_backbone, "MODEL.second_backbone")
        names = ("appearance", "motion") if moments else (backbone["name"], second_backbone["name"])
        names = ("first", "second") if names[0] == names[1] else names
        self.streams = {
            names[0]: self.backbone.out_channels,
            names[1]: self.second_backbone.out_channels * (TILES if moments else 1),
        }
        if (channels := sum(self.streams.values())) != self.head.in_channels:
            raise ConfigError(f"MODEL.head.in_channels is {self.head.in_channels}. Set it to {channels}.")
        if source := second_backbone.get("pretrained"):
            load_pretrained(self.second_backbone, source, "MODEL.second_backbone")

    def forward_net(self, x: Tensor) -> Tensor:
        return self.head(paddle.concat([stream.mean(axis=1) for stream in self.embed_frames([x])], axis=1))

    def embed_frames(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Each stream's features `[N, frames, D]`, before their mean over time."""
        x = inputs[0]
        self.check_clip_frames(x.shape[1])
        scenes = x[:, : self.scenes].reshape([-1, *x.shape[2:]])
        others = _tiles(x[:, self.scenes :].reshape([-1, *x.shape[2:]])) if self.moments else scenes
        first, second = self.streams.values()
        return [
            _pooled(self.backbone(scenes)).reshape([-1, self.scenes, first]),
            _pooled(self.second_backbone(others)).reshape([-1, self.moments or self.scenes, second]),
        ]

    def check_clip_frames(self, frames: int) -> None:
        if frames != self.scenes + self.moments:
            raise ConfigError(
                f"MODEL takes {self.scenes} scenes and {self.moments} moments, but the pipeline makes {frames} "
                "pictures. Give MODEL and MotionSheets the same numbers."
            )

    def _check_fit(self) -> None:
        """The head fits both backbones together, which the constructor checks once it has built the second."""


def _tiles(sheets: Tensor) -> Tensor:
    side = sheets.shape[-1] // 2
    tiles = [tile for row in (sheets[:, :, :side], sheets[:, :, side:]) for tile in row.split(2, axis=3)]
    return paddle.stack(tiles, axis=1).reshape([-1, 3, side, side])


def _pooled(features: Tensor) -> Tensor:
    return features.mean(axis=[2, 3]) if features.ndim == 4 else features
