"""Writes an export, and lets it into the output folder only once it has passed its trial."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime, timezone
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np
from PIL import Image

from toolkit import __version__
from toolkit.config.node import Config, with_values
from toolkit.config.private import data_without_names
from toolkit.config.write import stated
from toolkit.errors import ConfigError, JobError, suggest
from toolkit.exporting.child import convert_to_onnx, in_fresh_process
from toolkit.exporting.int8.samples import calibrating_and_checking
from toolkit.exporting.trial import Trial
from toolkit.inference.engine import eager_engine, trained_model
from toolkit.inference.preprocessing import Preprocessing
from toolkit.inference.runners import INPUT, Outputs, has_onednn
from toolkit.loader.media.source import ArraySource
from toolkit.modeling.contract import Classifier
from toolkit.modeling.weights.locate import locate
from toolkit.registry import PIPELINES
from toolkit.runs.components import carry
from toolkit.runs.description import Description, Location
from toolkit.runs.displaced import retire
from toolkit.runs.exports import FILES, ExportFile, Format, Input, Precision, checksums, description_name, is_export
from toolkit.runs.lock import STAGING_PREFIX
from toolkit.runtime.device import choose_device
from toolkit.runtime.files import replace_file
from toolkit.runtime.signals import StopRequest, handling_stop_signals

if TYPE_CHECKING:
    from toolkit.exporting.parts import Part

log = logging.getLogger(__name__)

_SECONDS_TO_CONVERT = 3600
_FIRST_PYTHON_WITHOUT_CONVERTER = (3, 13)
_TRIAL_FRAMES = 16
_REAL_TRIAL_CLIPS = 8


@contextmanager
def _in_true_float32() -> Iterator[None]:
    """A GPU rounds products to TF32, and a frozen network to bfloat16. Either is further off than a graph may be."""
    choose_device()
    import paddle

    from toolkit.modeling.cpu.frozen import in_float32

    before = paddle.device.get_device()
    paddle.device.set_device("cpu")
    try:
        with in_float32() as bfloat16:
            yield
    finally:
        paddle.device.set_device(before)
    if bfloat16.taken_up:
        log.warning(
            "The export was checked against the model in float32, but on this CPU the weights run in bfloat16. Their "
            "probabilities can differ by a few hundredths, which may change an answer near a tie or a threshold. "
            "To compare the two on your samples: --test -w WEIGHTS -w EXPORT"
        )


@_in_true_float32()
def write_export(
    cfg: Config, weights: Location, format: Format, folder: Path, precision: Precision, given_data: Location | None
) -> None:
    preprocessing, description = Preprocessing(cfg), Description.of_weights(weights)
    pipeline, target = preprocessing.pipeline, description.target_under(cfg, weights, from_data=False)
    # Neither the converter nor oneDNN takes NHWC layers. The weights are the same in both orders.
    given = description.network_under(cfg)
    network = with_values(given, "data_format", lambda order: "NCHW" if order == "NHWC" else order)
    inputs = pipeline.inputs if network == given else replace(pipeline.layout, axes="tchw")
    int8 = precision == "int8"
    real = calibrating_and_checking(cfg, given_data) if int8 or given_data else None
    engine = eager_engine(model := trained_model(network, weights), target, pipeline)
    if format == "onnx" and None in pipeline.view_shape:
        _refuse_shift(model)
    batches = _trial_inputs(preprocessing)
    if real and not int8:
        batches += [clip[None, :1] for clip in islice(real[1], _REAL_TRIAL_CLIPS)]

    from toolkit.exporting.parts import parts_of

    parts = parts_of(model, engine, inputs, pipeline.view_shape, batches)
    data = stated(cfg)["DATASET"] | {key: (description.trained_on or {}).get(key) for key in ("train", "held_out")}
    data |= {"class_names": target.names, "label_list": None}
    if private := cfg.get("private"):
        data = data_without_names(data, description.stand_ins)

    with _staging(folder) as staged:
        imports, components = carry(cfg.get("imports") or [], staged, f"components_{format}")
        under_onednn = [_write_graph(part, staged / part.folder, format, int8) for part in parts]
        quantisation = None
        if real and int8:
            from toolkit.exporting.int8.search import quantise

            quantisation = quantise(staged / parts[-1].folder / FILES["onnx"][0], parts[-1].engine_over, inputs, *real)
        graph = ExportFile(
            format=format,
            model_name="model" if private else cfg.model_name,
            reelkit_version=__version__,
            created=datetime.now(timezone.utc),
            sha256=checksums(staged, format, len(parts) > 1),
            moments_graph=len(parts) > 1,
            input=Input(name=INPUT, dtype=parts[0].trial.dtype, frames=pipeline.frames, size=pipeline.size),
            outputs=list(Outputs._fields),
            scores_are_probabilities=model.returns_probabilities,
            onednn=all(under_onednn),
            layout=pipeline.inputs.to_dict(),
            steps=pipeline.describe(),
            config=preprocessing.config | {"imports": imports} | ({"private": True} if private else {}),
            class_names=engine.target.class_names,
            trained_on=data,
            calibration=description.calibration.stored(),
            multi_label=target.multi_label,
            hub_revisions=cfg.get("hub_revisions"),
            precision=precision,
            quantisation=quantisation,
            provenance=description.provenance.stored() if description.provenance else None,
            components=components,
            own_ops=_names_own_op(preprocessing.config["PIPELINE"]),
        )
        _publish(staged, folder, graph)


def _names_own_op(node: object) -> bool:
    if isinstance(node, dict | list):
        return any(map(_names_own_op, [*node, *node.values()] if isinstance(node, dict) else node))
    return node in PIPELINES and not PIPELINES.is_built_in(node)


def _write_graph(part: "Part", staged: Path, format: Format, for_int8: bool) -> bool:
    """Writes a float graph that has passed its trial, and tells whether it did so under oneDNN."""
    from toolkit.exporting.graph import Deployed, trace
    from toolkit.exporting.int8.shift import shifting_by_convolution

    trial = part.trial
    staged.mkdir(exist_ok=True)
    with shifting_by_convolution() if for_int8 else nullcontext():
        trace(Deployed(part.model, part.inputs), staged, part.view_shape, trial.dtype)
    difference, onednn = _finish_onnx(staged, trial) if format == "onnx" else _finish_paddle(staged, trial)
    graph = f"float {format}" if for_int8 else format
    log.info("Run in a fresh process, the %s graph gave the model's probabilities within %.1e.", graph, difference)
    return onednn


def check_request(weights: Location, format: Format | None, precision: Precision) -> Format:
    """Gives the format, which follows from the precision if none is named."""
    format = format or ("onnx" if precision == "int8" else "paddle")
    if not weights or is_export(weights):
        raise ConfigError(f"Exporting needs a file of trained weights, not '{weights}'. Give it with -w FILE.")
    locate(weights)
    if format not in FILES:
        raise ConfigError(f"There is no export format '{format}'. {suggest(format, FILES)}")
    if precision not in (precisions := get_args(Precision)):
        raise ConfigError(f"There is no precision '{precision}'. {suggest(precision, precisions)}")
    if precision == "int8" and format != "onnx":
        raise ConfigError("--precision int8 is made with ONNX Runtime. Give --format onnx, or leave --format out.")
    needed = ["paddle2onnx", "onnxruntime", *(["ml_dtypes"] if precision == "int8" else [])]
    if format != "onnx" or all(map(find_spec, needed)):
        return format
    if sys.version_info >= _FIRST_PYTHON_WITHOUT_CONVERTER and not find_spec("paddle2onnx"):
        raise ConfigError(
            "The ONNX converter, paddle2onnx, has no build for Python 3.13. Export under Python 3.10 to 3.12 "
            "(the result also runs under 3.13), or use --format paddle."
        )
    raise ConfigError(f"--format onnx needs the converter and a runtime: pip install {' '.join(needed)}")


def _refuse_shift(model: Classifier) -> None:
    from toolkit.modeling.layers import TemporalShift

    if any(isinstance(layer, TemporalShift) and layer.num_seg > 1 for layer in model.sublayers()):
        raise ConfigError(
            "ONNX takes the temporal shift only at a fixed frame size, and PIPELINE.test does not crop. "
            "Add a CenterCrop to it, or use --format paddle."
        )


def _trial_inputs(preprocessing: Preprocessing) -> list[np.ndarray]:
    """One view of an upright video, then two samples of two views each of wide ones."""
    example = preprocessing.pipeline.example or _drifting_texture
    upright = preprocessing.clip(example(0)).pixels[:1]
    wide = np.stack([preprocessing.clip(example(seed)).pixels[0] for seed in range(1, 5)])
    return [upright[None], wide.reshape(2, 2, *wide.shape[1:])]


def _drifting_texture(seed: int) -> ArraySource:
    size = (320, 240) if seed else (240, 320)
    coarse = np.random.default_rng(seed).integers(0, 256, (6 * seed + 6, 6 * seed + 6, 3), np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    return ArraySource([np.roll(texture, (seed * step, 4 * step), axis=(0, 1)) for step in range(_TRIAL_FRAMES)])


def _finish_onnx(staged: Path, trial: Trial) -> tuple[float, bool]:
    try:
        in_fresh_process(convert_to_onnx, staged, seconds=_SECONDS_TO_CONVERT)
    except JobError as error:
        advice = "docs/export.md lists the ops to avoid. Or use --format paddle."
        raise JobError(f"The conversion to ONNX failed; {error}\n{advice}") from error
    return trial.check(staged, "onnx"), False


def _finish_paddle(staged: Path, trial: Trial) -> tuple[float, bool]:
    try:
        if has_onednn():
            return trial.check(staged, "paddle", onednn=True), True
    except JobError as error:
        log.info("oneDNN fails on this graph, so it is tried with Paddle's plain kernels.")
        log.debug("%s", error)
    return trial.check(staged, "paddle"), False


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder on the same disk as `folder`, from which a file moves in one step."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as staged:
            yield Path(staged)
    except OSError as error:
        raise JobError(f"Could not write to {folder}: {error.strerror}. Choose another: -o output_dir=DIR.") from error
    except JobError as error:
        raise JobError(f"{error}\nNothing was exported.") from error
    finally:
        with suppress(OSError):
            folder.rmdir()  # Only if it is empty.


def _publish(staged: Path, folder: Path, graph: ExportFile) -> None:
    names = [*graph.sha256, *graph.components, description_name(graph.format)]
    (staged / names[-1]).write_text(json.dumps(graph.model_dump(), indent=2, default=datetime.isoformat), "utf-8")
    for name in names:
        with open(staged / name, "r+b") as file:
            os.fsync(file.fileno())
    with handling_stop_signals(StopRequest()):  # To stop between these would leave neither export whole.
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            replace_file(staged / name, folder / name)
        retire(folder, names)
