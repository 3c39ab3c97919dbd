"""A model with its normalising, view averaging and softmax or sigmoid, as one static graph."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.errors import JobError
from toolkit.inference.runners import INPUT
from toolkit.loader.pipeline.inputs import Inputs
from toolkit.modeling.contract import Classifier
from toolkit.modeling.distillation import RecognizerDistillation
from toolkit.runs.exports import FILES


class Deployed(nn.Layer):
    """From raw views `[samples, views, ...]` to the three `Outputs`."""

    def __init__(self, model: Classifier, inputs: Inputs) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs
        self.eval()

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        samples, views = clips.shape[0], clips.shape[1]
        scores, features = self._run(self.inputs.tensors(clips.flatten(0, 1)))
        scores = scores.reshape([samples, views, scores.shape[-1]]).mean(axis=1)
        features = features.reshape([samples, views, features.shape[-1]]).mean(axis=1)
        return self._probabilities(scores), scores, features

    def _probabilities(self, scores: Tensor) -> Tensor:
        if not self.model.returns_probabilities:
            return F.sigmoid(scores) if self.model.multi_label else F.softmax(scores)
        # An output that is also another output would be merged with it.
        return scores.clip(0.0, 1.0) if self.model.multi_label else scores / scores.sum(-1, keepdim=True)

    def _run(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """`embed` runs the whole model, so the scores are picked up on its way rather than computed again."""
        seen: list[Tensor] = []
        scorer: nn.Layer = self.model.student if isinstance(self.model, RecognizerDistillation) else self.model
        hook = scorer.register_forward_post_hook(lambda _layer, _inputs, scores: seen.append(scores))
        try:
            features = self.model.embed(inputs)
        finally:
            hook.remove()
        return seen[0] if len(seen) == 1 else self.model(inputs, mode="test"), features


def trace(deployed: Deployed, folder: Path, view_shape: tuple[int | None, ...], dtype: str) -> None:
    """Write the Paddle Inference files. The counts of samples and views stay free, and so does a side of None."""
    spec = paddle.static.InputSpec([None, None, *view_shape], dtype, INPUT)
    forwards = {layer: vars(layer).get("forward") for layer in deployed.sublayers(include_self=True)}
    try:
        with warnings.catch_warnings(), _portable_leaky_relu():
            warnings.simplefilter("ignore")
            paddle.jit.save(deployed, str((folder / FILES["paddle"][0]).with_suffix("")), input_spec=[spec])
    except OSError:
        raise
    except Exception as error:
        raise JobError(f"The model cannot be traced to a static graph: {str(error).strip()[-1500:]}") from error
    finally:
        # Tracing leaves its rewritten methods on the layers.
        for layer, forward in forwards.items():
            vars(layer).pop("forward", None)
            if forward:
                layer.forward = forward


@contextmanager
def _portable_leaky_relu() -> Iterator[None]:
    """Paddle 3.3 stores the slope as a double, which crashes its own oneDNN passes and which paddle2onnx reads as 0."""

    def as_prelu(x: Tensor, slope: float) -> Tensor:
        return F.prelu(x, paddle.full([1], slope, x.dtype))

    with mock.patch.object(paddle._C_ops, "leaky_relu", as_prelu):
        yield
