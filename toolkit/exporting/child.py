"""Work for a fresh process: the converter and the runtimes crash on some graphs, and print to standard output."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import toolkit
from toolkit.errors import JobError
from toolkit.inference.runners import Outputs, open_runner
from toolkit.runs.exports import FILES, Format

TRIAL_INPUTS, TRIAL_OUTPUTS = "trial_inputs.npz", "trial_outputs_{}.npz"
_OPSET = 17
_LINES_SHOWN = 8
# An export may be run anywhere, and only a CPU can tell whether oneDNN takes it.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_OP_NAME = re.compile(r'"#": "1\.(?!a_)(\w+)"')
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def in_fresh_process(job: Callable[..., None], folder: Path, *arguments: object, seconds: float) -> None:
    """Call one of this module's jobs. The JobError of a failed one ends with what it printed last."""
    search_path = [str(Path(toolkit.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__, job.__name__, json.dumps(arguments)],
            cwd=folder,
            env=os.environ | _NO_GPU | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise JobError(f"it did not finish within {seconds:.0f} seconds.") from None
    if done.returncode:
        lines = _COLOUR_CODE.sub("", done.stdout.decode(errors="replace")).strip().splitlines()[-_LINES_SHOWN:]
        raise JobError("\n".join([f"it ended with status {done.returncode}:", *lines]))


def convert_to_onnx() -> None:
    import onnx
    import paddle
    import paddle2onnx

    paddle.disable_signal_handler()
    program = Path(FILES["paddle"][0])
    program.write_text(json.dumps(json.loads(program.read_bytes(), object_hook=_narrow_pad_value)))
    # The converter aborts on an op that it lacks, without saying which.
    ops = sorted(set(_OP_NAME.findall(program.read_text())))
    print(f"The graph's ops: {', '.join(ops)}", flush=True)
    # Asked to write the file itself, the converter would let its optimiser install packages.
    model = onnx.load_from_string(paddle2onnx.export(*FILES["paddle"], opset_version=_OPSET))
    for output, name in zip(model.graph.output, Outputs._fields, strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name, output.type.tensor_type.shape.dim[0].dim_param = name, "batch"
    axes = model.graph.input[0].type.tensor_type.shape.dim
    axes[0].dim_param, axes[1].dim_param = "batch", "views"
    _save_simplified(model.SerializeToString(), FILES["onnx"][0])


def _save_simplified(model: bytes, file: str) -> None:
    """Folds constants and BatchNorm now, and not at every start. The basic level keeps to standard ops."""
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = file, 3
    # That fusion flattens a layer's tokens to rows, by which the quantiser tells it from a classifier.
    onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"])
    simplified = onnx.load(file)
    del simplified.opset_import[:]  # It lists every domain that ONNX Runtime knows.
    simplified.opset_import.add(domain="", version=_OPSET)
    onnx.checker.check_model(simplified)
    onnx.save(simplified, file)


def _narrow_pad_value(node: dict[str, Any]) -> dict[str, Any]:
    """Paddle 3.3 stores it as a double. paddle2onnx 2.1 looks for a float, and would pad with uninitialised memory."""
    if node.get("N") == "pad_value" and node["AT"]["#"] == "0.a_f64":
        node["AT"]["#"] = "0.a_f32"
    return node


def run_trial(format: Format, onednn: bool) -> None:
    if format == "paddle":
        import paddle

        paddle.disable_signal_handler()  # It can hang after a crash.
    run = open_runner(Path(), format, onednn)
    with np.load(TRIAL_INPUTS) as inputs:
        for number, clips in enumerate(inputs.values()):
            np.savez(TRIAL_OUTPUTS.format(number), *run(clips))


if __name__ == "__main__":
    _JOBS: dict[str, Callable[..., None]] = {"convert_to_onnx": convert_to_onnx, "run_trial": run_trial}
    _JOBS[sys.argv[1]](*json.loads(sys.argv[2]))
