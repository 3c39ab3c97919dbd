"""Runs an exported graph. Each runner imports its own runtime only."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toolkit.runs.exports import FILES, Format
from toolkit.runtime.cpu import threads
from toolkit.runtime.device import choose_device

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


def open_runner(folder: Path, format: Format, onednn: bool = False) -> Runner:
    return _onnx_runner(folder) if format == "onnx" else _paddle_runner(folder, onednn)


def _paddle_runner(folder: Path, onednn: bool) -> Runner:
    from paddle import inference

    config = inference.Config(*(str(folder / name) for name in FILES["paddle"]))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads())
    if choose_device() == "gpu":
        config.enable_use_gpu(256, 0)
    elif onednn:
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


def _onnx_runner(folder: Path) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # The caller may have imported it before the toolkit.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    options.log_severity_level = _ONNX_ERRORS_ONLY
    # Spinning between runs would take the cores from decoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [name for name in _ONNX_PROVIDERS if name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(str(folder / FILES["onnx"][0]), options, providers)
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
