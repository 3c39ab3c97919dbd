"""The blocks of a frozen transformer on oneDNN. The residual sums, norms and softmax are float32 in any case."""

import math

import numpy as np
import paddle
from paddle import Tensor, nn

from toolkit.modeling.backbones import vit_blocks, xclip
from toolkit.modeling.backbones.transformer_layers import QUICK_GELU_SLOPE
from toolkit.modeling.cpu.autograd import view
from toolkit.modeling.cpu.onednn import Arg, Layout, Spec, aligned, kernel, layout
from toolkit.modeling.cpu.packed import INFERENCE, Then, is_inference, run_packed
from toolkit.modeling.cpu.rounding import factor_type

_TIMES, _SWISH, _GELU, _SOFTMAX = 0x26, 0x2C, 0x31, 0x30000
_SCALE_AND_SHIFT = 2 | 4
_SCORES_AT_ONCE = 2**18


class Block(vit_blocks.Block):
    def forward(self, x: Tensor, frames: int) -> Tensor:
        if not is_inference(x):
            return super().forward(x, frames)
        y, dtype = paddle.empty(x.shape, "float32"), factor_type()
        tokens = np.add(view(x), _scaled(self.ls1, _attend(self.attn, self.norm1, view(x), dtype)), out=view(y))
        hidden = _linear(self.mlp.fc1, _normalised(self.norm2, tokens, dtype), dtype, ((_GELU, 0.0),))
        tokens += _scaled(self.ls2, _linear(self.mlp.fc2, hidden))
        return y


class XClipBlock(xclip.Block):
    def forward(self, x: Tensor, frames: int) -> Tensor:
        if not is_inference(x):
            return super().forward(x, frames)
        y, dtype, (length, width) = paddle.empty(x.shape, "float32"), factor_type(), x.shape[1:]
        messages = _linear(self.message_fc, view(x)[:, 0].copy()).reshape(-1, frames, width)
        messages += _attend(self.message_attn, self.message_ln, messages, dtype)
        joined = np.concatenate([view(x), messages.reshape(-1, 1, width)], axis=1)
        tokens = np.add(view(x), _attend(self.self_attn, self.layer_norm1, joined, dtype)[:, :length], out=view(y))
        hidden = _linear(self.fc1, _normalised(self.layer_norm2, tokens, dtype), dtype, ((_SWISH, QUICK_GELU_SLOPE),))
        tokens += _linear(self.fc2, hidden)
        return y


def _attend(attention: nn.Layer, norm: nn.Layer, x: np.ndarray, dtype: type) -> np.ndarray:
    """A few pictures at a time, so that their scores stay in the CPU's cache."""
    (count, length, _), heads = x.shape, attention.heads
    projected = _linear(attention.qkv, _normalised(norm, x, dtype), dtype).reshape(count, length, 3, heads, -1)
    mixed, step = _empty(x.shape, dtype), max(_SCORES_AT_ONCE // (heads * length**2), 1)
    for start in range(0, count, step):
        query, key, value = projected[start : start + step].transpose(2, 0, 3, 1, 4).copy()
        scores, weights = (_empty((*query.shape[:3], length), each) for each in (np.float32, dtype))
        _multiply(query, key.swapaxes(2, 3), scores, ((_TIMES, float(attention.scale)),))
        softmax = Spec("softmax_forward", (INFERENCE, _SOFTMAX, layout(scores), layout(weights), 3))
        kernel(softmax).execute({Arg.SRC: scores, Arg.DST: weights})
        by_token = _multiply(weights, value, query).swapaxes(1, 2)
        mixed[start : start + step].reshape(by_token.shape)[:] = by_token
    return _linear(attention.proj, mixed)


def _multiply(left: np.ndarray, right: np.ndarray, target: np.ndarray, then: Then = ()) -> np.ndarray:
    spec = Spec("matmul", (layout(left), layout(right), None, layout(target)), then=then)
    kernel(spec).execute({Arg.SRC: left, Arg.WEIGHTS: right, Arg.DST: target})
    return target


def _linear(layer: nn.Layer, x: np.ndarray, dtype: type = np.float32, then: Then = ()) -> np.ndarray:
    """Float32 weights are used where they lie, since a packed copy of those would double the network's memory."""
    weights, bias = view(layer.weight), view(layer.bias)[None]
    rows = x.reshape(-1, len(weights))
    y = _empty((len(rows), weights.shape[1]), dtype)
    form = layout(weights) if x.dtype == np.float32 else Layout(weights.shape, None, x.itemsize)
    spec = Spec("matmul", (layout(rows), form, layout(bias), layout(y)), then=then)
    if x.dtype == np.float32:
        kernel(spec).execute({Arg.SRC: rows, Arg.WEIGHTS: weights, Arg.BIAS: bias, Arg.DST: y})
    else:
        run_packed(spec, rows, y, layer, lambda: (weights, bias))
    return y.reshape(*x.shape[:-1], -1)


def _normalised(norm: nn.Layer, x: np.ndarray, dtype: type) -> np.ndarray:
    y = _empty(x.shape, dtype)
    arguments = INFERENCE, layout(x), layout(y), None, float(norm._epsilon), _SCALE_AND_SHIFT
    buffers = {Arg.SRC: x, Arg.SCALE: view(norm.weight), Arg.SHIFT: view(norm.bias), Arg.DST: y}
    kernel(Spec("layer_normalization_forward", arguments)).execute(buffers)
    return y


def _scaled(scale: nn.Layer, x: np.ndarray) -> np.ndarray:
    return np.multiply(x, view(scale.gamma), out=x) if isinstance(scale, vit_blocks.LayerScale) else x


def _empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return aligned(np.dtype(dtype).itemsize * math.prod(shape)).view(dtype).reshape(shape)
