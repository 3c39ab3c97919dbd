"""A frozen plain ResNet on oneDNN, with each BatchNorm, shortcut sum and ReLU inside its convolution."""

import numpy as np
import paddle
from paddle import Tensor

from toolkit.modeling.backbones import resnet
from toolkit.modeling.cpu import ops
from toolkit.modeling.cpu.autograd import view
from toolkit.modeling.cpu.onednn import Arg, Layout, Spec, channels_last, copy, kernel, layout
from toolkit.modeling.cpu.packed import INFERENCE, Then, is_inference, run_packed
from toolkit.modeling.cpu.rounding import factor_type
from toolkit.modeling.layers import ConvBN

_DIRECT, _MAX = 0x1, 0x1FF
_RELU: Then = ((0x20, 0.0),)


class ResNet(resnet.ResNet):
    def forward(self, x: Tensor) -> Tensor:
        if not is_inference(x):
            return super().forward(x)
        maps = copy(view(x), channels_last(tuple(x.shape), factor_type()))
        maps = _max_pool(_convolve(self.stem[0], maps, _RELU))
        for block in (block for stage in self.stages for block in stage):
            inner = maps
            for layer in block.branch[:-1]:
                inner = _convolve(layer, inner, _RELU)
            shortcut = maps if block.short is None else _convolve(block.short, maps)
            maps = _convolve(block.branch[-1], inner, (None, *_RELU), onto=shortcut)
        features = paddle.empty(maps.shape, "float32")
        copy(maps, view(features))
        return features


def _convolve(layer: ConvBN, x: np.ndarray, then: Then = (), onto: np.ndarray | None = None) -> np.ndarray:
    conv, norm = layer.children()

    def folded() -> tuple[np.ndarray, np.ndarray]:
        factors = view(norm.weight) / np.sqrt(view(norm._variance) + np.float32(norm._epsilon))
        return view(conv.weight) * factors[:, None, None, None], view(norm.bias) - view(norm._mean) * factors

    y = channels_last(ops.convolved_shape(conv, x.shape), x.dtype.type) if onto is None else onto
    filters, bias = Layout(tuple(conv.weight.shape), None, x.itemsize), Layout(y.shape[1:2], (1,))
    window = tuple(conv._stride), (0, 0), *[tuple(conv._updated_padding)] * 2
    spec = Spec("convolution_forward", (INFERENCE, _DIRECT, layout(x), filters, bias, layout(y), *window), then=then)
    return run_packed(spec, x, y, conv, folded)


def _max_pool(x: np.ndarray) -> np.ndarray:
    y = channels_last((*x.shape[:2], *((side + 1) // 2 for side in x.shape[2:])), x.dtype.type)
    window = (2, 2), (3, 3), (0, 0), (1, 1), tuple(side % 2 for side in x.shape[2:])
    kernel(Spec("pooling_forward", (INFERENCE, _MAX, layout(x), layout(y), *window))).execute({Arg.SRC: x, Arg.DST: y})
    return y
