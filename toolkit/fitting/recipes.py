"""The table of recipes, and the one rule that picks from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

SMALL, BASE = "facebook/dinov2-small", "facebook/dinov2-base"
_FOR_MOTION, _FOR_IMAGES = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"
_WIDTHS = {SMALL: 384, BASE: 768}
_RESNET_FEATURES = 2048  # ResNet-50's, or ResNet-18's for four tiles.
_PIXEL_WORK = 0.75  # Of reading a sample, the share that grows with the moments; the rest is opening and decoding.


@dataclass(frozen=True)
class Speeds:
    """Seconds on this machine: for DINOv2-small and the ResNet on 224 pixels, and to read a sample of `moments`."""

    dinov2: float
    resnet: float
    reading: float
    moments: int


@dataclass(frozen=True)
class Recipe:
    network: str
    size: int
    mirror: bool
    scenes: int = 1
    moments: int = 0

    @property
    def downloads(self) -> list[str]:
        return [self.network, _FOR_MOTION if self.moments else _FOR_IMAGES]

    def seconds(self, speeds: Speeds, train: int, valid: int) -> float:
        scene = speeds.dinov2 * (_WIDTHS[self.network] / _WIDTHS[SMALL]) ** 2
        networks = (self.scenes * scene + (self.moments or 1) * speeds.resnet) * (self.size / 224) ** 2
        reading = speeds.reading * (1 + _PIXEL_WORK * (self.moments / speeds.moments - 1) if self.moments else 1)
        return (networks + reading) * (train * (1 + self.mirror) + valid)

    def describe(self) -> str:
        scenes = f"{self.network} at {self.size} pixels"
        if not self.moments:
            return f"{scenes}, and ResNet-50"
        return f"{scenes} on {self.scenes} frame(s), and ResNet-18 on the motion at {self.moments} moments"

    def overrides(self) -> list[str]:
        """What turns configs/auto/video.yaml or image.yaml into this recipe."""
        width = _WIDTHS[self.network]
        values: dict[str, object] = {
            "MODEL.backbone.pretrained": self.network,
            "MODEL.backbone.embed_dim": width,
            "MODEL.backbone.num_heads": width // 64,
            "MODEL.backbone.img_size": self.size,
            "MODEL.head.in_channels": 2 * width + _RESNET_FEATURES,
            "LINEAR_FIT.mirror": self.mirror,
        }
        return [
            f"{key}={value}" for key, value in (values | (self._video() if self.moments else self._image())).items()
        ]

    def _video(self) -> dict[str, object]:
        values: dict[str, object] = {"MODEL.scenes": self.scenes, "MODEL.moments": self.moments}
        sheets = {"scenes": self.scenes, "moments": self.moments, "size": self.size}
        for split in ("train", "valid", "test"):
            values[f"PIPELINE.{split}.sample.num_seg"] = 2 * self.moments
            values[f"PIPELINE.{split}.transform.0.MotionSheets"] = sheets
        return values

    def _image(self) -> dict[str, object]:
        values: dict[str, object] = {"PIPELINE.train.transform.0.RandomResizedCrop.target_size": self.size}
        for split in ("valid", "test"):
            values[f"PIPELINE.{split}.transform.0.Scale.short_size"] = self.size
            values[f"PIPELINE.{split}.transform.1.CenterCrop.target_size"] = self.size
        return values


# Cheapest first.
VIDEO_RECIPES = (
    Recipe(SMALL, 112, mirror=False, scenes=1, moments=2),
    Recipe(SMALL, 168, mirror=False, scenes=1, moments=3),
    Recipe(SMALL, 168, mirror=False, scenes=2, moments=5),
    Recipe(SMALL, 224, mirror=False, scenes=2, moments=8),
    Recipe(SMALL, 224, mirror=True, scenes=2, moments=8),
    Recipe(SMALL, 224, mirror=True, scenes=3, moments=12),
    Recipe(SMALL, 224, mirror=True, scenes=4, moments=20),
    Recipe(BASE, 224, mirror=True, scenes=4, moments=24),
    Recipe(BASE, 224, mirror=True, scenes=8, moments=32),
)
IMAGE_RECIPES = (
    Recipe(SMALL, 112, mirror=False),
    Recipe(SMALL, 168, mirror=False),
    Recipe(SMALL, 224, mirror=False),
    Recipe(SMALL, 280, mirror=False),
    Recipe(SMALL, 280, mirror=True),
    Recipe(BASE, 280, mirror=False),
    Recipe(BASE, 280, mirror=True),
)


def choose(recipes: Sequence[Recipe], fits: Callable[[Recipe], bool], at_hand: Callable[[Recipe], bool]) -> Recipe:
    """The richest recipe that fits the time and whose weights can be had; failing that, the cheapest."""
    return next((recipe for recipe in reversed(recipes) if fits(recipe) and at_hand(recipe)), recipes[0])
