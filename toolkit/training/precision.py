"""The number format of a training step."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from enum import Enum, auto
from typing import Any

import numpy as np
import paddle
from paddle.optimizer import Optimizer

from toolkit.config.training_keys import AmpKeys
from toolkit.errors import ConfigError
from toolkit.modeling.cpu import onednn, rounding

log = logging.getLogger(__name__)

# A mean over a whole clip overflows float16.
_FP32_OPS = {"mean", "reduce_mean"}
# Paddle's own list of the operators to cast lacks it.
_HALF_OPS = {"conv3d"}
_FIRST_GENERATION = {"float16": 7, "bfloat16": 8}
_LOWEST_SCALE = 1.0


class Outcome(Enum):
    """What came of a step of the optimizer."""

    UPDATED = auto()
    RESCALED = auto()  # Skipped because the loss scale was too high, which is routine.
    NOT_FINITE = auto()  # Skipped, and no lower scale can help.


class FullPrecision:
    name = "fp32"
    master_weights = False
    scales_loss = False

    def __init__(self, skip_nonfinite: bool = False) -> None:
        self._skip_nonfinite = skip_nonfinite
        self._shares_overflows = False

    def prepare(self, model: paddle.nn.Layer) -> None:
        """Give the model's weights the types that they train in."""

    def share_overflows(self) -> None:
        """For ranks that each step their own parameters: all must skip an update if one does."""
        self._shares_overflows = True

    def casting(self) -> AbstractContextManager[object]:
        return nullcontext()

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        return loss

    def step(self, optimizer: Optimizer) -> Outcome:
        if self._skip_nonfinite and not _finite_gradients(optimizer, self._shares_overflows):
            return Outcome.NOT_FINITE
        optimizer.step()
        return Outcome.UPDATED

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up what `state` returned."""


class CpuBfloat16(FullPrecision):
    """Paddle's own casting does nothing on a CPU, so the layers of `modeling/cpu` round what they multiply."""

    name = "bfloat16"

    def __init__(self) -> None:
        super().__init__(skip_nonfinite=True)
        self._first_pass = True

    @contextmanager
    def casting(self) -> Iterator[None]:
        with rounding.bfloat16() as request:
            yield
        if self._first_pass and not request.taken_up:
            log.warning(
                "No layer of this model computes in bfloat16 on a CPU, so training runs in fp32. Only convolutions and "
                "transformers' linear layers do, and not under to_static or PARALLEL.strategy: auto."
            )
        self._first_pass = False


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
        if self.master_weights:
            # Summed in float16, a norm over 256 is infinite, and clipping then zeroes every gradient.
            paddle.nn.clip._clip_by_global_norm_using_mp_type(True)

    def share_overflows(self) -> None:
        paddle.distributed.fleet.distributed_scaler(self._scaler)

    def casting(self) -> AbstractContextManager[object]:
        keys = self._keys
        fp32_ops = _FP32_OPS | {*keys.fp32_ops}
        return paddle.amp.auto_cast(
            level=keys.level, dtype=keys.dtype, custom_white_list=_HALF_OPS - fp32_ops, custom_black_list=fp32_ops
        )

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        """Call it inside `casting`: elsewhere the scaler takes the type to be fp32, and switches itself off."""
        return self._scaler.scale(loss)

    def step(self, optimizer: Optimizer) -> Outcome:
        # Unscaled in half precision, small gradients would vanish. This is the cast of `decorate(master_grad=True)`,
        # made once the ranks have summed them, and spared RMSProp, whose kernel reads only the weights' own type.
        if self.master_weights and optimizer.type != "rmsprop":
            paddle.base.core.eager.set_master_grads(optimizer._parameter_list)
        scaler, scale = self._scaler, self._scaler._scale
        # The scaler unscales before the optimizer clips, and skips the step if a gradient has overflowed.
        scaler.step(optimizer)
        with redirect_stdout(sys.stderr):  # It prints each change of scale.
            scaler.update()
        if not scaler._cache_found_inf:
            return Outcome.UPDATED
        if scale.item() > _LOWEST_SCALE:
            return Outcome.RESCALED
        scaler._scale = scale  # Paddle would halve it for ever.
        return Outcome.NOT_FINITE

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
        if keys and onednn.has_bfloat16():
            if keys.level == "O2" or keys.fp32_ops:
                log.warning("AMP.level and AMP.fp32_ops have no effect on a CPU, which has one way to use bfloat16.")
            return CpuBfloat16()
        if keys:
            lack = "this CPU has no bfloat16 instructions" if onednn.library() else "the fast CPU kernels are off"
            log.warning("--amp cannot be used, since %s, so training runs in fp32.", lack)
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


def _finite_gradients(optimizer: Optimizer, of_all_ranks: bool) -> bool:
    sums = [parameter.grad.sum() for parameter in optimizer._parameter_list if parameter.grad is not None]
    total = paddle.add_n(sums) if sums else paddle.zeros([])
    if of_all_ranks:
        paddle.distributed.all_reduce(total)
    return bool(paddle.isfinite(total))
