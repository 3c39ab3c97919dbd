"""What the tasks ask of a model, and what a model asks of its parts. Importing this does not load Paddle."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, cast, runtime_checkable

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from paddle import Tensor, nn


@runtime_checkable
class NamesClassifier(Protocol):
    def classifier_names(self) -> list[str]:
        """The state keys of the last layer."""


class Classifier(NamesClassifier, Protocol):
    """A `paddle.nn.Layer` with these members. Subclasses of the built-in recognizers have them all."""

    num_classes: int
    returns_probabilities: bool
    """Whether test mode has applied the softmax or the sigmoid already."""
    multi_label: bool
    """Set by the engine. A model of several labels must not apply a softmax in test mode."""
    fixed_shape: bool
    """Whether it has weights for one clip length or crop size only, which rules out multigrid."""

    def __call__(self, batch: Sequence[Tensor], mode: str) -> Tensor | dict[str, Tensor]:
        """`[*inputs, *labels]` gives a dict with `loss` in train and valid mode, and scores in test and infer mode."""

    def embed(self, inputs: Sequence[Tensor]) -> Tensor:
        """`[N, D]`: what the last layer is given."""

    def check_clip_frames(self, frames: int) -> None:
        """Raise a ConfigError unless one view may have this many frames."""

    def set_clip_frames(self, frames: int) -> None: ...

    def train(self) -> None: ...

    def eval(self) -> None: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def sublayers(self, include_self: bool = False) -> list[nn.Layer]: ...


@runtime_checkable
class TakesArrays(Protocol):
    """A model whose inputs are named `Arrays`. Their shapes alone may not show that one is mistaken for another."""

    array_names: list[str]


class SeesMoments(Protocol):
    """A model for a pipeline that works moment by moment. Its call takes rows that are pooled from what it saw."""

    def see(self, pictures: Sequence[Tensor]) -> Tensor:
        """`[N, D]`: the features of single moments, from one input for each of its frozen networks."""


class Part(Protocol):
    """A backbone or a head: a `paddle.nn.Layer`. It may leave out any member that has a default here."""

    data_format: str | None = None
    classifier_layer: nn.Layer | None = None
    """The layer that gives the class scores, if this part has it. The default is the head's last projection."""
    init_weights: Callable[[], None] | None = None
    """Called once, after the constructor."""


class Backbone(Part, Protocol):
    pretrained: str | None = None
    """Reelkit loads these weights, unless the backbone has `init_weights` and no `translate`."""
    translate: Callable[[dict[str, np.ndarray]], Mapping[str, np.ndarray]] | None = None
    """Gives another program's arrays under the backbone's own state keys."""
    starts_fresh: Callable[[str], bool] | None = None
    """Whether pretrained weights may lack a state key."""
    derived: Sequence[str] = ()
    """The state keys that it computes from its arguments, so that a file of weights may lack them."""
    out_channels: int | None = None
    pathways: int = 2
    """How many inputs it takes under Recognizer3D."""
    clean_activation_buffers: Callable[[], None] | None = None
    """Called before each clip under MoViNetRecognizerFrame."""

    def __call__(self, inputs: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        """Features for the head. The recognizer decides the order of the axes."""


class Head(Part, Protocol):
    num_classes: int | None = None
    in_channels: int | None = None
    probabilities: Callable[..., Tensor] | None = None
    """Takes the place of the call in test mode under Recognizer3D."""
    translate_folder: Callable[[dict[str, np.ndarray], Path], dict[str, np.ndarray]] | None = None
    """Makes the head's state from the arrays of a Hugging Face model, and from the other files in its folder."""

    def __call__(self, features: Tensor | list[Tensor], *num_seg: int) -> Tensor:
        """Logits `[N, classes]`. Only Recognizer2D passes `num_seg`."""

    def loss(self, scores: Tensor, labels: Sequence[Tensor], valid_mode: bool = False) -> dict[str, Tensor]: ...


class ClipLayer(Protocol):
    """A layer, at any depth of a model, that depends on the shape of a clip."""

    num_seg: int | None = None
    set_clip_frames: Callable[[int], None] | None = None
    """Called when multigrid changes the frame count."""
    fixed_shape: bool = False


def as_backbone(layer: nn.Layer) -> Backbone:
    return cast(Backbone, _WithDefaults(layer, Backbone))


def as_head(layer: nn.Layer) -> Head:
    return cast(Head, _WithDefaults(layer, Head))


def clip_layers(layers: Sequence[nn.Layer]) -> list[ClipLayer]:
    return [cast(ClipLayer, _WithDefaults(layer, ClipLayer)) for layer in layers]


class _WithDefaults:
    """A layer as a protocol sees it. Users' layers inherit from none of ours, so they have only what they define."""

    def __init__(self, layer: nn.Layer, protocol: type) -> None:
        self._layer, self._protocol = layer, protocol

    def __getattr__(self, name: str) -> object:
        return getattr(self._layer, name, getattr(self._protocol, name))

    def __call__(self, *arguments: object) -> Tensor:
        return self._layer(*arguments)
