"""An exponential moving average of a model's weights."""

from collections.abc import Mapping

import numpy as np
import paddle

_UPDATES = "@updates"
_RAMP_UPDATES = 10


class WeightAverage:
    """Averages parameters and BatchNorm statistics in fp32: in half precision the small updates would round away."""

    def __init__(self, model: paddle.nn.Layer, decay: float) -> None:
        self._model = model
        self._decay = decay
        self._updates = 0
        self._average = {key: tensor.detach().astype("float32").clone() for key, tensor in self._live().items()}

    @paddle.no_grad()
    def update(self, masters: Mapping[str, paddle.Tensor] | None = None) -> None:
        """`masters` are the fp32 originals of any weights that the model holds in half precision."""
        # The decay ramps up, or a short run would end with an average that is mostly its initial weights.
        decay = min(self._decay, (1 + self._updates) / (_RAMP_UPDATES + self._updates))
        self._updates += 1
        weight = paddle.full([], 1 - decay, "float32")
        for key, tensor in {**self._live(), **(masters or {})}.items():
            self._average[key].lerp_(tensor.astype("float32"), weight)

    def arrays(self) -> dict[str, np.ndarray]:
        """The averaged weights by state key, and the count of updates."""
        return {key: tensor.numpy() for key, tensor in self._average.items()} | {_UPDATES: np.array([self._updates])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._updates = int(arrays[_UPDATES][0])
        for key, tensor in self._average.items():
            tensor.set_value(arrays[key])

    def _live(self) -> dict[str, paddle.Tensor]:
        # Looked up each time, because multigrid training swaps the BatchNorm layers between phases.
        return {key: tensor for key, tensor in self._model.state_dict().items() if tensor.is_floating_point()}
