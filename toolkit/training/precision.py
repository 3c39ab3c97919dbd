"""The number format of a training step."""

import logging
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Any

import numpy as np
import paddle
from paddle.optimizer import Optimizer

from toolkit.config.training_keys import AmpKeys
from toolkit.errors import ConfigError

log = logging.getLogger(__name__)

# A mean over a whole clip overflows float16.
_FP32_OPS = {"mean", "reduce_mean"}
_FIRST_GENERATION = {"float16": 7, "bfloat16": 8}


class FullPrecision:
    name = "fp32"
    master_weights = False
    scales_loss = False

    def __init__(self, skip_nonfinite: bool = False) -> None:
        self._skip_nonfinite = skip_nonfinite

    def prepare(self, model: paddle.nn.Layer) -> None:
        """Give the model's weights the types that they train in."""

    def casting(self) -> AbstractContextManager[object]:
        return nullcontext()

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        return loss

    def step(self, optimizer: Optimizer) -> bool:
        """Step the optimizer. False means that the gradients were not finite, and should have been."""
        if self._skip_nonfinite and not _finite_gradients(optimizer):
            return False
        optimizer.step()
        return True

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up what `state` returned."""


class MixedPrecision(FullPrecision):
    def __init__(self, keys: AmpKeys) -> None:
        super().__init__()
        self._keys = keys
        self.name = f"{keys.dtype} {keys.level}"
        self.master_weights = keys.level == "O2"
        # bfloat16 has the range of fp32, so its gradients need no scale. At 1, the scaler still skips overflows.
        self.scales_loss = keys.dtype == "float16"
        self._scaler = paddle.amp.GradScaler(
            init_loss_scaling=keys.init_loss_scaling if self.scales_loss else 1.0,
            use_dynamic_loss_scaling=self.scales_loss,
        )
        self._make_scale_a_scalar()

    def prepare(self, model: paddle.nn.Layer) -> None:
        paddle.amp.decorate(model, level=self._keys.level, dtype=self._keys.dtype)

    def casting(self) -> AbstractContextManager[object]:
        keys = self._keys
        return paddle.amp.auto_cast(level=keys.level, dtype=keys.dtype, custom_black_list=_FP32_OPS | {*keys.fp32_ops})

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        """Call it inside `casting`: elsewhere the scaler takes the type to be fp32, and switches itself off."""
        return self._scaler.scale(loss)

    def step(self, optimizer: Optimizer) -> bool:
        # The scaler unscales before the optimizer clips, and skips the step if a gradient has overflowed.
        self._scaler.step(optimizer)
        with redirect_stdout(sys.stderr):  # It prints each change of scale.
            self._scaler.update()
        return True

    def state(self) -> dict[str, Any]:
        if not self.scales_loss:
            return {}
        return {key: np.asarray(value).tolist() for key, value in self._scaler.state_dict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        if state and self.scales_loss:
            self._scaler.load_state_dict({**state, "scale": [state["scale"]]})
            self._make_scale_a_scalar()

    def _make_scale_a_scalar(self) -> None:
        # At an overflow Paddle 3.3 prints float(scale), which NumPy 2.4 refuses for the shape [1] that it has.
        self._scaler._scale = self._scaler._scale.reshape([])


def choose_precision(keys: AmpKeys | None, device: str) -> FullPrecision:
    if device == "cpu":
        if keys:
            log.warning("Paddle has no mixed precision on a CPU, so training runs in fp32.")
        # Looking at the gradients is cheap here. On a GPU it would stall every step.
        return FullPrecision(skip_nonfinite=True)
    if keys is None:
        return FullPrecision()
    major, minor = paddle.device.cuda.get_device_capability()
    if major < _FIRST_GENERATION[keys.dtype]:
        raise ConfigError(
            f"AMP.dtype {keys.dtype} needs a GPU of compute capability {_FIRST_GENERATION[keys.dtype]}.0, and this "
            f"one has {major}.{minor}. Use {'AMP.dtype: float16, or ' * (keys.dtype != 'float16')}no --amp."
        )
    return MixedPrecision(keys)


def _finite_gradients(optimizer: Optimizer) -> bool:
    sums = [parameter.grad.sum() for parameter in optimizer._parameter_list if parameter.grad is not None]
    return not sums or bool(paddle.isfinite(paddle.add_n(sums)))
