"""What all recognizers share: the four modes, and the joining of a backbone to a head."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor, nn

from toolkit.errors import ConfigError, DataError, suggest
from toolkit.modeling.contract import as_backbone, as_head, clip_layers
from toolkit.modeling.heads.base import MoViNetHead
from toolkit.modeling.heads.segments import TSNHead
from toolkit.modeling.weights.settings import build_backbone
from toolkit.modeling.weights.state import keys_of
from toolkit.registry import HEADS

MODES = ("train", "valid", "test", "infer")


class Model(nn.Layer):
    """What the tasks need of a model. `train` and `valid` return loss and accuracy; `test` and `infer`, scores."""

    input_count = 1
    multi_label = False

    def forward(self, batch: Sequence[Tensor], mode: str = "infer") -> Tensor | dict[str, Tensor]:
        if mode not in MODES:
            raise ConfigError(f"There is no mode '{mode}'. {suggest(mode, MODES)}")
        self._check_inputs(batch)
        if mode == "train":
            return self.train_step(batch)
        if mode == "valid":
            return self.val_step(batch)
        return self.test_step(batch) if mode == "test" else self.infer_step(batch)

    def train_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def val_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def infer_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self.test_step(batch)

    @property
    def fixed_shape(self) -> bool:
        """Whether some layer has weights for one clip length or crop size only."""
        return any(layer.fixed_shape for layer in clip_layers(self.sublayers()))

    @property
    def returns_probabilities(self) -> bool:
        return False

    def set_clip_frames(self, frames: int) -> None:
        for layer in clip_layers(self.sublayers()):
            if layer.set_clip_frames:
                layer.set_clip_frames(frames)

    def _check_inputs(self, batch: Sequence[Tensor]) -> None:
        if not isinstance(batch, list | tuple) or len(batch) < self.input_count:
            raise DataError(
                f"{type(self).__name__} takes a list of {self.input_count} input tensor(s), then the labels."
            )
        for x in batch[: self.input_count]:
            if not paddle.is_floating_point(x):
                raise DataError(
                    f"The model takes normalised floats, not {x.dtype}. Use batch.to_model() on a loader's batch."
                )


class Recognizer(Model):
    """A backbone and a head. Subclasses write `forward_net` where the head takes more than the backbone's output."""

    def __init__(
        self, backbone: dict[str, Any], head: dict[str, Any], runtime_cfg: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.runtime_cfg = runtime_cfg
        body = build_backbone(backbone, "MODEL.backbone")
        top = HEADS.build(head, where="MODEL.head", offered={"data_format": as_backbone(body).data_format or "NCHW"})
        for part in (as_backbone(body), as_head(top)):
            if part.init_weights:
                part.init_weights()
        self._adopt(body, top)
        self._check_fit()

    def forward_net(self, x: Tensor | list[Tensor]) -> Tensor:
        return self._classify(self.head, self.backbone(x))

    def train_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        return self.head.loss(self.clip_scores(batch), batch[self.input_count :])

    def val_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        return self.head.loss(self.forward_net(self._inputs(batch)), batch[self.input_count :], valid_mode=True)

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self.forward_net(self._inputs(batch))

    def clip_scores(self, batch: Sequence[Tensor]) -> Tensor:
        """Logits for a training batch, whose samples are single clips."""
        return self.forward_net(self._inputs(batch))

    def check_clip_frames(self, frames: int) -> None:
        """Raise a ConfigError unless one view may have this many frames."""

    @property
    def num_classes(self) -> int:
        if count := as_head(self.head).num_classes:
            return int(count)
        last = self._classifier()
        return int(last.weight.shape[-1 if isinstance(last, nn.Linear) else 0])

    def classifier_names(self) -> list[str]:
        return keys_of(self._classifier(), self)

    def embed(self, inputs: Sequence[Tensor]) -> Tensor:
        """`[N, D]`: what the classifier is given, averaged over frames, positions and views."""
        last, seen = self._classifier(), []
        hook = last.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
        try:
            self(inputs, mode="test")
        finally:
            hook.remove()
        views = [x if isinstance(last, nn.Linear) else paddle.moveaxis(x, 1, -1) for x in seen]
        return paddle.concat([x.reshape([inputs[0].shape[0], -1, x.shape[-1]]) for x in views], axis=1).mean(axis=1)

    def _adopt(self, backbone: nn.Layer, head: nn.Layer) -> None:
        self.backbone, self.head = backbone, head

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor | list[Tensor]:
        return batch[0]

    @paddle.jit.not_to_static  # It only inspects layers, and the tracer cannot rewrite it.
    def _classifier(self) -> nn.Layer:
        """The layer that a part names, or else the last one with weights; the head's before the backbone's."""
        for part, offers in ((self.head, as_head), (self.backbone, as_backbone)):
            named = offers(part).classifier_layer
            layers = (part if named is None else named).sublayers(include_self=True)
            weighted = [layer for layer in layers if layer._parameters.get("weight") is not None]
            if projections := [layer for layer in weighted if layer.weight.ndim >= 2]:
                return projections[-1]
        raise ConfigError(
            "MODEL: neither the head nor the backbone has a linear or convolutional layer to classify with."
        )

    def _check_fit(self) -> None:
        backbone = as_backbone(self.backbone)
        channels = backbone.out_channels
        if isinstance(self.head, TSNHead) and channels not in (None, self.head.in_channels):
            raise _channel_error(self.head.in_channels, channels)
        if isinstance(self.head, MoViNetHead) and channels and backbone.classifier_layer is None:
            raise ConfigError("MoViNetHead only passes scores on, and this backbone has no classifier. Use TSNHead.")
        if {backbone.data_format, as_head(self.head).data_format} == {"NCHW", "NHWC"}:
            raise ConfigError("backbone.data_format and head.data_format differ. Set both to NCHW or both to NHWC.")

    def _classify(self, head: Callable[..., Tensor], features: Tensor, *arguments: int) -> Tensor:
        # A user's head may mean anything by in_channels, so a mismatch is a fault only once the head has failed.
        try:
            return head(features, *arguments)
        except ValueError as error:
            wanted = as_head(self.head).in_channels
            if wanted and paddle.is_tensor(features):
                channels = features.shape[-1 if as_head(self.head).data_format == "NHWC" else 1]
                if channels != wanted:
                    raise _channel_error(wanted, channels) from error
            raise


def _channel_error(wanted: int | None, given: int | None) -> ConfigError:
    return ConfigError(
        f"MODEL.head.in_channels is {wanted}, but the backbone gives {given} channels. Set it to {given}."
    )
