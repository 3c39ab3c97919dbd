"""`to_static`: the backbone as one compiled graph. The head stays eager, because it may talk to other ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import paddle

from toolkit.errors import ConfigError
from toolkit.modeling.recognizer_base import Recognizer


def compile_backbones(model: paddle.nn.Layer) -> None:
    """Compile afresh. A graph has the clip length and the BatchNorm split built in, so each phase needs its own."""
    backbones = [layer.backbone for layer in model.sublayers(include_self=True) if isinstance(layer, Recognizer)]
    if not backbones or None in backbones:
        raise ConfigError(f"to_static: {type(model).__name__} has no backbone to compile. Set to_static: false.")
    for backbone in backbones:
        vars(backbone).pop("forward", None)
        backbone.forward = _explained(paddle.jit.to_static(backbone.forward, full_graph=True, backend=None), backbone)


def _explained(compiled: Callable[..., Any], backbone: paddle.nn.Layer) -> Callable[..., Any]:
    def forward(*inputs: Any, **options: Any) -> Any:
        with explaining(backbone):
            return compiled(*inputs, **options)

    return forward


@contextmanager
def explaining(layer: paddle.nn.Layer) -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        raise ConfigError(
            f"to_static: Paddle cannot compile {type(layer).__name__}: {' '.join(lines[-3:]) or repr(error)} "
            "Set to_static: false, or add --debug for the whole trace."
        ) from error
