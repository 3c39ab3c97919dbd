"""A recognizer for each way in which backbones take a clip."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from toolkit.errors import ConfigError, suggest
from toolkit.modeling.contract import as_backbone, as_head, clip_layers
from toolkit.modeling.heads.base import MoViNetHead
from toolkit.modeling.recognizer_base import Model, Recognizer
from toolkit.registry import HEADS, RECOGNIZERS, place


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

    @paddle.jit.not_to_static  # It only inspects layers.
    def _backbone_frames(self) -> list[int]:
        layers = clip_layers(self.backbone.sublayers(include_self=True))
        followers = [layer for layer in layers if layer.set_clip_frames]
        return [layer.num_seg for layer in followers or layers[:1] if layer.num_seg]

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
    """Takes `[N, C, T, H, W]`: SlowFast's two pathways, or PoseC3D's one, which may have an axis of clips after N."""

    def _adopt(self, backbone: nn.Layer, head: nn.Layer) -> None:
        super()._adopt(backbone, head)
        self.input_count = as_backbone(backbone).pathways

    @property
    def returns_probabilities(self) -> bool:
        return as_head(self.head).probabilities is not None and not self.multi_label

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        head = self.head.probabilities if self.returns_probabilities else self.head
        return self._classify(head, self.backbone(self._inputs(batch)))

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor | list[Tensor]:
        pathways = list(batch[: self.input_count])
        if self.input_count == 1 and batch[0].ndim == 6:
            pathways = [batch[0].flatten(0, 1)]
        for pathway in pathways:
            _require_axes(pathway, "N, C, T, H, W")
        return pathways if self.input_count > 1 else pathways[0]


@RECOGNIZERS.register()
class RecognizerGCN(Recognizer):
    """Takes skeletons `[N, coordinates, frames, joints, people]`."""

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        _require_axes(batch[0], "N, C, T, V, M")
        return batch[0]


@RECOGNIZERS.register()
class Recognizer1D(Recognizer):
    """A head alone, on the features, lengths and mask of a video's pictures and then of its sound."""

    input_count = 6

    def __init__(self, head: dict[str, Any]) -> None:
        Model.__init__(self)
        self._adopt(None, HEADS.build(head, where="MODEL.head"))

    def forward_net(self, x: list[Tensor]) -> Tensor:
        return self.head(x)

    def _inputs(self, batch: Sequence[Tensor]) -> list[Tensor]:
        return list(batch[: self.input_count])

    def _check_inputs(self, batch: Sequence[Tensor]) -> None:
        super()._check_inputs([x.astype("float32") if x.ndim == 1 else x for x in batch])  # Lengths may be integers.


@RECOGNIZERS.register()
class MoViNetRecognizerFrame(Recognizer):
    """Takes `[N, T, C, H, W]` for a 3D backbone."""

    def forward_net(self, x: Tensor) -> Tensor:
        clean = as_backbone(self.backbone).clean_activation_buffers
        if clean is not None:
            clean()
        return super().forward_net(x)

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        _require_axes(batch[0], "N, T, C, H, W")
        return batch[0].transpose([0, 2, 1, 3, 4])


@RECOGNIZERS.register()
class RecognizerTransformer(Recognizer):
    """Takes `[N, C, T, H, W]`. In test mode, each run of `runtime_cfg.test.num_seg` frames is a view."""

    def __init__(
        self, backbone: dict[str, Any], head: dict[str, Any], runtime_cfg: dict[str, Any] | None = None
    ) -> None:
        views = _section(
            _section(runtime_cfg, "runtime_cfg", ["test"]).get("test"), "runtime_cfg.test", ["num_seg", "avg_type"]
        )
        frames, average = views.get("num_seg"), views.get("avg_type", "score")
        if frames is not None and (type(frames) is not int or frames < 1):
            raise ConfigError(f"MODEL.runtime_cfg.test.num_seg is {frames!r}. Give the number of frames in a view.")
        if average not in ("score", "prob"):
            raise ConfigError(f"MODEL.runtime_cfg.test.avg_type is {average!r}. Give score or prob.")
        super().__init__(backbone, head, runtime_cfg)
        self.view_frames, self.averages_probabilities = frames, average == "prob"

    @property
    def returns_probabilities(self) -> bool:
        return self.averages_probabilities and not self.multi_label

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
        if self.returns_probabilities:
            scores = [F.softmax(logits, axis=-1) for logits in scores]
        return paddle.stack(scores).mean(axis=0) if count > 1 else scores[0]

    def _inputs(self, batch: Sequence[Tensor]) -> Tensor:
        _require_axes(batch[0], "N, C, T, H, W")
        return batch[0]


def _section(node: Any, where: str, keys: list[str]) -> dict[str, Any]:
    if not isinstance(node, dict | None):
        raise ConfigError(f"MODEL.{where} must be a section with the keys {', '.join(keys)}.")
    for key in node or {}:
        if key not in keys:
            raise ConfigError(f"{place(node, key, f'MODEL.{where}')} is not a known key. {suggest(key, keys)}")
    return node or {}
