"""Recognizers join a backbone to a head, and give a batch its meaning in each of the four modes."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from pydantic import BaseModel, ConfigDict, PositiveInt

from toolkit.errors import ConfigError, DataError, suggest
from toolkit.modeling.heads.base import MoViNetHead
from toolkit.modeling.heads.segments import TSNHead
from toolkit.registry import BACKBONES, HEADS, RECOGNIZERS

MODES = ("train", "valid", "test", "infer")


class Model(nn.Layer):
    """What the tasks need of a model. `train` and `valid` return loss and accuracy; `test` and `infer`, scores."""

    input_count = 1

    def forward(self, batch: Sequence[Tensor], mode: str = "infer") -> Any:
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
        return any(getattr(layer, "fixed_shape", False) for layer in self.sublayers())

    def set_clip_frames(self, frames: int) -> None:
        for layer in self.sublayers():
            if hasattr(layer, "set_clip_frames") and not isinstance(layer, Model):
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
        body = BACKBONES.build(backbone, where="MODEL.backbone")
        top = HEADS.build(head, where="MODEL.head", offered={"data_format": getattr(body, "data_format", "NCHW")})
        for part in (body, top):
            if hasattr(part, "init_weights"):
                part.init_weights()
        self._adopt(body, top)
        self._check_fit()

    def forward_net(self, x: Any) -> Tensor:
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
    def returns_probabilities(self) -> bool:
        return False

    @property
    def num_classes(self) -> int:
        if count := getattr(self.head, "num_classes", None):
            return int(count)
        last = self._classifier()
        return int(last.weight.shape[-1 if isinstance(last, nn.Linear) else 0])

    def classifier_names(self) -> list[str]:
        own = {id(parameter) for parameter in self._classifier().parameters()}
        return [name for name, value in self.state_dict().items() if id(value) in own]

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

    def _inputs(self, batch: Sequence[Tensor]) -> Any:
        return batch[0]

    def _classifier(self) -> nn.Layer:
        """The layer that a part names, or else the last one with weights; the head's before the backbone's."""
        for part in (self.head, self.backbone):
            if hasattr(part, "classifier_layer"):
                part = part.classifier_layer
            layers = [layer for layer in part.sublayers(include_self=True) if "weight" in layer._parameters]
            if projections := [layer for layer in layers if getattr(layer.weight, "ndim", 0) >= 2]:
                return projections[-1]
        raise ConfigError(
            "MODEL: neither the head nor the backbone has a linear or convolutional layer to classify with."
        )

    def _check_fit(self) -> None:
        channels = getattr(self.backbone, "out_channels", None)
        if isinstance(self.head, TSNHead) and channels not in (None, self.head.in_channels):
            raise _channel_error(self.head.in_channels, channels)
        if isinstance(self.head, MoViNetHead) and channels and not hasattr(self.backbone, "classifier_layer"):
            raise ConfigError("MoViNetHead only passes scores on, and this backbone has no classifier. Use TSNHead.")
        formats = {getattr(part, "data_format", None) for part in (self.backbone, self.head)}
        if formats == {"NCHW", "NHWC"}:
            raise ConfigError("backbone.data_format and head.data_format differ. Set both to NCHW or both to NHWC.")

    def _classify(self, head: Callable[..., Tensor], features: Any, *arguments: int) -> Tensor:
        # A user's head may mean anything by in_channels, so a mismatch is a fault only once the head has failed.
        try:
            return head(features, *arguments)
        except ValueError as error:
            wanted = getattr(self.head, "in_channels", None)
            if wanted and hasattr(features, "shape"):
                channels = features.shape[-1 if getattr(self.head, "data_format", None) == "NHWC" else 1]
                if channels != wanted:
                    raise _channel_error(wanted, channels) from error
            raise


def _channel_error(wanted: int | None, given: int | None) -> ConfigError:
    return ConfigError(
        f"MODEL.head.in_channels is {wanted}, but the backbone gives {given} channels. Set it to {given}."
    )


def _require_axes(x: Tensor, axes: str) -> None:
    names = axes.split(", ")
    if x.ndim != len(names):
        raise ConfigError(
            f"This recognizer takes [{axes}], but the input has shape {list(x.shape)}. "
            "Check that MODEL.framework suits the pipeline's layout."
        )


@RECOGNIZERS.register(name="ImageRecognizer")
@RECOGNIZERS.register()
class Recognizer2D(Recognizer):
    """Runs a 2D backbone on each frame of `[N, T, C, H, W]`. In evaluation, T may be several views end to end."""

    def forward_net(self, x: Tensor) -> Tensor:
        frames = x.shape[1]
        self._check_shift(frames, views=True)
        scores = self._classify(self.head, self.backbone(x.reshape([-1, *x.shape[2:]])), frames)
        # A backbone with its own classifier has scored each view apart.
        views = frames // max(self._backbone_frames() or [frames]) if isinstance(self.head, MoViNetHead) else 1
        return scores.reshape([-1, views, scores.shape[-1]]).mean(axis=1) if views > 1 else scores

    def clip_scores(self, batch: Sequence[Tensor]) -> Tensor:
        clips = self._inputs(batch)
        self.check_clip_frames(clips.shape[1])
        return self.forward_net(clips)

    def check_clip_frames(self, frames: int) -> None:
        self._check_shift(frames, views=False)

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        clips = batch[0].unsqueeze(1) if batch[0].ndim == 4 else batch[0]
        _require_axes(clips, "N, T, C, H, W")
        return clips

    def _backbone_frames(self) -> list[int]:
        layers = [layer for layer in self.backbone.sublayers(include_self=True) if hasattr(layer, "set_clip_frames")]
        return [layer.num_seg for layer in layers or [self.backbone] if getattr(layer, "num_seg", None)]

    def _check_shift(self, frames: int, views: bool) -> None:
        """A backbone sees frames in one long run, and with a wrong `num_seg` would mix different clips."""
        for expected in self._backbone_frames():
            if expected not in (1, frames) and (not views or frames % expected):
                raise ConfigError(
                    f"MODEL.backbone.num_seg is {expected}, but the pipeline makes clips of {frames} frame(s). "
                    "Give the backbone and the sampler the same number."
                )


@RECOGNIZERS.register()
class Recognizer3D(Recognizer):
    """SlowFast: takes two pathways of `[N, C, T, H, W]`."""

    input_count = 2

    @property
    def returns_probabilities(self) -> bool:
        return hasattr(self.head, "probabilities")

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        head = self.head.probabilities if self.returns_probabilities else self.head
        return self._classify(head, self.backbone(self._inputs(batch)))

    def _inputs(self, batch: Sequence[Tensor]) -> list[Tensor]:
        for pathway in batch[:2]:
            _require_axes(pathway, "N, C, T, H, W")
        return list(batch[:2])


@RECOGNIZERS.register()
class MoViNetRecognizerFrame(Recognizer):
    """Takes `[N, T, C, H, W]` for a 3D backbone."""

    def forward_net(self, x: Tensor) -> Tensor:
        if hasattr(self.backbone, "clean_activation_buffers"):
            self.backbone.clean_activation_buffers()
        return super().forward_net(x)

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        _require_axes(batch[0], "N, T, C, H, W")
        return batch[0].transpose([0, 2, 1, 3, 4])


class _Views(BaseModel):
    model_config = ConfigDict(extra="forbid")

    num_seg: PositiveInt | None = None
    avg_type: Literal["score", "prob"] = "score"


class _Runtime(BaseModel):
    model_config = ConfigDict(extra="forbid")

    test: _Views = _Views()


@RECOGNIZERS.register()
class RecognizerTransformer(Recognizer):
    """Takes `[N, C, T, H, W]`. In test mode, each run of `runtime_cfg.test.num_seg` frames is a view."""

    def __init__(self, backbone: dict[str, Any], head: dict[str, Any], runtime_cfg: _Runtime | None = None) -> None:
        runtime = _Runtime.model_validate(runtime_cfg or {})
        super().__init__(backbone, head, runtime.model_dump())
        self.view_frames, self.averages_probabilities = runtime.test.num_seg, runtime.test.avg_type == "prob"

    @property
    def returns_probabilities(self) -> bool:
        return self.averages_probabilities

    def check_clip_frames(self, frames: int) -> None:
        if self.view_frames not in (None, frames):
            raise ConfigError(
                f"MODEL.runtime_cfg.test.num_seg is {self.view_frames}, but the pipeline makes clips of {frames} "
                "frame(s). Give it and the sampler the same number."
            )

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        clips = self._inputs(batch)
        frames = clips.shape[2]
        if frames % (self.view_frames or frames):
            self.check_clip_frames(frames)
        count = frames // (self.view_frames or frames)
        scores = [self.forward_net(view) for view in (clips.split(count, axis=2) if count > 1 else [clips])]
        if self.averages_probabilities:
            scores = [F.softmax(logits, axis=-1) for logits in scores]
        return paddle.stack(scores).mean(axis=0) if count > 1 else scores[0]

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        _require_axes(batch[0], "N, C, T, H, W")
        return batch[0]
