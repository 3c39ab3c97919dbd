"""Paddle's optimizers from a config, and their state under names that do not depend on the process."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import paddle
from paddle.optimizer import Optimizer
from paddle.regularizer import L1Decay, L2Decay
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat

from toolkit.errors import ConfigError, WeightsError, suggest
from toolkit.registry import OPTIMIZERS

logger = logging.getLogger(__name__)

Share = Annotated[float, Field(ge=0, lt=1)]
Parameters = dict[str, paddle.Tensor]

_MASTER = "master"


class Decay(BaseModel, extra="forbid"):
    name: Literal["L1", "L2", "L1Decay", "L2Decay"] = "L2"
    value: NonNegativeFloat


class Clipping(BaseModel, extra="forbid"):
    name: Literal["ClipGradByGlobalNorm"] = "ClipGradByGlobalNorm"
    value: PositiveFloat


@dataclass(kw_only=True)
class OptimizerOptions(ABC):
    """What every optimizer takes. The training loop sets the rate from `learning_rate` before each step."""

    learning_rate: Any = None
    weight_decay: NonNegativeFloat | Decay | None = None
    no_weight_decay_name: str | list[str] | None = None
    grad_clip: PositiveFloat | Clipping | None = None
    lr_factors: dict[str, NonNegativeFloat] = field(default_factory=dict)

    @abstractmethod
    def create(self, parameters: Parameters, **common: Any) -> Optimizer: ...

    def clipping(self) -> paddle.nn.ClipGradByGlobalNorm | None:
        norm = self.grad_clip.value if isinstance(self.grad_clip, Clipping) else self.grad_clip
        return None if norm is None else paddle.nn.ClipGradByGlobalNorm(norm)

    def decay(self) -> Decay:
        return self.weight_decay if isinstance(self.weight_decay, Decay) else Decay(value=self.weight_decay or 0)

    def regularizer(self) -> L1Decay | L2Decay | None:
        decay = self.decay()
        kind = L1Decay if decay.name.startswith("L1") else L2Decay
        return kind(decay.value) if decay.value else None

    def undecayed_words(self) -> list[str]:
        words = self.no_weight_decay_name or []
        return words.split() if isinstance(words, str) else words


@OPTIMIZERS.register()
@dataclass(kw_only=True)
class Momentum(OptimizerOptions):
    momentum: Share = 0.9
    use_nesterov: bool = False

    def create(self, parameters: Parameters, **common: Any) -> Optimizer:
        return paddle.optimizer.Momentum(
            parameters=list(parameters.values()),
            momentum=self.momentum,
            use_nesterov=self.use_nesterov,
            weight_decay=self.regularizer(),
            **common,
        )


@OPTIMIZERS.register()
@dataclass(kw_only=True)
class RMSProp(OptimizerOptions):
    rho: Share = 0.95
    epsilon: PositiveFloat = 1e-6
    momentum: Share = 0.0
    centered: bool = False

    def create(self, parameters: Parameters, **common: Any) -> Optimizer:
        return paddle.optimizer.RMSProp(
            parameters=list(parameters.values()),
            rho=self.rho,
            epsilon=self.epsilon,
            momentum=self.momentum,
            centered=self.centered,
            weight_decay=self.regularizer(),
            **common,
        )


@OPTIMIZERS.register()
@dataclass(kw_only=True)
class AdamW(OptimizerOptions):
    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat | Decay | None = 0.01

    def __post_init__(self) -> None:
        if self.decay().name.startswith("L1"):
            raise ValueError("AdamW has no L1 decay. Give weight_decay as a number.")

    def create(self, parameters: Parameters, **common: Any) -> Optimizer:
        # A parameter's own regularizer replaces the optimizer's decay in Momentum and RMSProp. Paddle's AdamW would
        # apply both, and so decay the very weights that a model exempts with L2Decay(0).
        decayed = {parameter.name for parameter in parameters.values() if parameter.regularizer is None}
        return paddle.optimizer.AdamW(
            parameters=list(parameters.values()),
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            weight_decay=self.decay().value,
            apply_decay_param_fun=decayed.__contains__,
            **common,
        )


def build_optimizer(cfg: Mapping[str, Any], model: paddle.nn.Layer, multi_precision: bool = False) -> Optimizer:
    """An optimizer of the model's trainable parameters. Call `set_lr` before each step."""
    options: OptimizerOptions = OPTIMIZERS.build(cfg, where="OPTIMIZER")
    parameters = trainable(model)
    if not parameters:
        raise ConfigError("Every parameter of MODEL is frozen, so there is nothing to train. Freeze fewer layers.")
    _require_known_prefixes(options.lr_factors, model)
    _scale_rates(parameters, options.lr_factors)
    _exempt_from_decay(parameters, options.undecayed_words())
    optimizer = options.create(parameters, learning_rate=0.0, grad_clip=options.clipping())
    # RMSProp supports master weights but has no argument for them; paddle.amp.decorate sets this same attribute.
    optimizer._multi_precision = multi_precision
    return optimizer


def optimizer_arrays(optimizer: Optimizer, model: paddle.nn.Layer) -> dict[str, np.ndarray]:
    """The optimizer's state as `<state key>/<slot>`. Paddle's own keys shift when a process builds a second model."""
    return {key: tensor.numpy() for key, tensor in _slots(optimizer, model)}


def master_weights(optimizer: Optimizer, model: paddle.nn.Layer) -> Parameters:
    """The fp32 originals of the parameters that are held in half precision, by state key."""
    masters = optimizer._master_weights
    return {key: masters[value.name] for key, value in trainable(model).items() if value.name in masters}


def restore_optimizer(optimizer: Optimizer, model: paddle.nn.Layer, arrays: Mapping[str, np.ndarray]) -> None:
    """Call it after loading the weights: a master weight that `arrays` lacks starts from the parameter."""
    # Paddle makes its slots at the first step, which is too late to fill them.
    block = paddle.base.framework.default_main_program().global_block()
    optimizer._create_accumulators(block, list(stepped(optimizer, model).values()))
    slots = dict(_slots(optimizer, model))
    for key, array in arrays.items():
        if key in slots and array.size == int(np.prod(slots[key].shape)):
            slots[key].set_value(array.reshape(slots[key].shape))
        elif not key.endswith(f"/{_MASTER}"):
            raise WeightsError(
                f"The checkpoint's optimizer state '{key}' does not fit this run: OPTIMIZER.name or the frozen layers "
                "have changed. Change them back, or start a new run from the weights with -w."
            )


def narrow(optimizer: Optimizer, model: paddle.nn.Layer) -> None:
    """Before the first step: forget the parameters that the model no longer has."""
    optimizer._parameter_list = optimizer._param_groups = list(trainable(model).values())


def stepped(optimizer: Optimizer, model: paddle.nn.Layer) -> Parameters:
    """The parameters that this optimizer updates. Those of other ranks may update the rest."""
    own = {parameter.name for parameter in optimizer._parameter_list}
    return {key: parameter for key, parameter in trainable(model).items() if parameter.name in own}


def trainable(model: paddle.nn.Layer) -> Parameters:
    return {key: parameter for key, parameter in model.named_parameters() if not parameter.stop_gradient}


def _slots(optimizer: Optimizer, model: paddle.nn.Layer) -> Iterator[tuple[str, paddle.Tensor]]:
    for key, parameter in trainable(model).items():
        owner = optimizer._master_weights.get(parameter.name, parameter)
        if owner is not parameter:
            yield f"{key}/{_MASTER}", owner
        for slot, by_owner in optimizer._accumulators.items():
            if owner.name in by_owner:
                yield f"{key}/{slot}", by_owner[owner.name]


def _prefixes(key: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    parts = key.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


def _require_known_prefixes(factors: Mapping[str, float], model: paddle.nn.Layer) -> None:
    known = {prefix for key, _ in model.named_parameters() for prefix in _prefixes(key)}
    for prefix in factors:
        if prefix not in known:
            raise ConfigError(f"OPTIMIZER.lr_factors: the model has no part '{prefix}'. {suggest(prefix, known)}")


def _scale_rates(parameters: Parameters, factors: Mapping[str, float]) -> None:
    for key, parameter in parameters.items():
        factor = next((factors[prefix] for prefix in _prefixes(key) if prefix in factors), 1.0)
        # The model's own factor is remembered so that a second optimizer does not compound the first one's.
        own = parameter.optimize_attr.get("own_learning_rate", parameter.optimize_attr["learning_rate"])
        parameter.optimize_attr = {"own_learning_rate": own, "learning_rate": own * factor}


def _exempt_from_decay(parameters: Parameters, words: list[str]) -> None:
    for word in words:
        matches = [parameter for key, parameter in parameters.items() if word in key]
        if not matches:
            logger.warning("OPTIMIZER.no_weight_decay_name: no trainable parameter has '%s' in its name.", word)
        for parameter in matches:
            parameter.regularizer = L2Decay(0.0)
