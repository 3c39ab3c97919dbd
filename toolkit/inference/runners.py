"""Runs an exported graph. Each runner imports its own runtime only."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolkit.runs.exports import FILES, Format
from toolkit.runtime.cpu import threads
from toolkit.runtime.device import choose_device

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

INPUT = "clips"
_ONNX_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
_ONNX_ERRORS_ONLY = 3
# oneDNN keeps kernels and reordered weights for each input shape that it has seen.
_SHAPES_CACHED = 4
_STDOUT = 1


class Outputs(NamedTuple):
    """A row for each sample. `scores` is the mean of the model's outputs over the views, before any softmax."""

    probabilities: np.ndarray
    scores: np.ndarray
    features: np.ndarray


# Takes raw pixels `[N, V, T, H, W, 3]`. Not for several threads at once.
Runner = Callable[[np.ndarray], Outputs]


def open_runner(folder: Path, format: Format, onednn: bool = False, wide_sums: bool = False) -> Runner:
    return onnx_runner(folder / FILES["onnx"][0], wide_sums) if format == "onnx" else _paddle_runner(folder, onednn)


def has_onednn() -> bool:
    """Paddle's wheels for macOS and Arm have none, and lack some of its settings."""
    from paddle.base import core

    return bool(core.is_compiled_with_onednn())


def _paddle_runner(folder: Path, onednn: bool) -> Runner:
    from paddle import inference

    config = inference.Config(*(str(folder / name) for name in FILES["paddle"]))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads())
    if choose_device() == "gpu":
        config.enable_use_gpu(256, 0)
    elif onednn and has_onednn():
        config.enable_onednn()
        config.set_onednn_cache_capacity(_SHAPES_CACHED)
    else:
        config.disable_onednn()
    predictor = inference.create_predictor(config)
    # As it prepares the first run, Paddle 3.3 prints debugging lines where our results go.
    muffling = iter([_without_stdout()])

    def run(clips: np.ndarray) -> Outputs:
        predictor.get_input_handle(INPUT).copy_from_cpu(np.ascontiguousarray(clips))
        with next(muffling, nullcontext()):
            predictor.run()
        return Outputs(*(predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()))

    return run


def onnx_session(
    model: Path | bytes, wide_sums: bool = False, in_order: bool = False, on_cpu: bool = False
) -> "InferenceSession":
    """With `wide_sums`, a CPU whose fastest kernels would overflow on 8-bit weights takes slower ones that do not.

    `in_order` runs the nodes as they are listed, so that no tensor is kept to the end for a node off the main path.
    `on_cpu` is for measuring an INT8 graph, whose layers a GPU would run in float.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # The caller may have imported it before the toolkit.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    options.log_severity_level = _ONNX_ERRORS_ONLY
    if in_order:
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    # Spinning between runs would take the cores from decoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", str(int(wide_sums)))
    providers = [name for name in _ONNX_PROVIDERS if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model, options, providers[-1:] if on_cpu else providers)


def onnx_runner(file: Path, wide_sums: bool = False, on_cpu: bool = False) -> Runner:
    session = onnx_session(file, wide_sums, on_cpu=on_cpu)
    return lambda clips: Outputs(*session.run(list(Outputs._fields), {INPUT: clips}))


@contextmanager
def _without_stdout() -> Iterator[None]:
    kept = os.dup(_STDOUT)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDOUT)
        yield
    finally:
        os.dup2(kept, _STDOUT)
        os.close(kept)
