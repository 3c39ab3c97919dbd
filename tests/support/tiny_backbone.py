"""A backbone of a few hundred weights, brought in through `imports:` as a user's would be."""

import paddle
from paddle import nn

from toolkit import BACKBONES


@BACKBONES.register()
class TinyBackbone(nn.Layer):
    def __init__(self, batch_norm: bool = True, freeze_stem: bool = False, pretrained: str | None = None):
        super().__init__()
        self.pretrained = pretrained
        self.stem = nn.Conv2D(3, 8, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2D(8, momentum=0.5) if batch_norm else nn.Identity()
        self.conv = nn.Conv2D(8, 8, 3, stride=2, padding=1)
        for parameter in self.stem.parameters():
            parameter.trainable = not freeze_stem

    def forward(self, x):
        return paddle.tanh(self.conv(paddle.tanh(self.norm(self.stem(x)))))
