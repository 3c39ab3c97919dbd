"""--export: a trained model as a graph that runs without its Python classes."""

from collections.abc import Iterable
from pathlib import Path

from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.exporting.write import check_request, write_export
from toolkit.inference.stored_config import model_config
from toolkit.inference.text_classes import Classes, with_classes
from toolkit.registry import TASKS
from toolkit.runs.as_trained import as_trained
from toolkit.runs.description import Location
from toolkit.runs.exports import Format, Precision
from toolkit.runs.lock import holding
from toolkit.runtime.log import start_logging


def export(
    weights: Location | None = None,
    format: Format | None = None,
    *,
    precision: Precision = "float32",
    data: Location | None = None,
    config: Location | Config | None = None,
    overrides: Iterable[str] | None = None,
    trust_imports: bool = False,
    classes: Classes | None = None,
) -> Path:
    """Export a model, and return the folder `export/` beside its weights, which `Predictor` and `--serve` take.

    Args:
        weights: A .pdparams file, or a Hugging Face model's name or folder.
        format: "paddle" for Paddle Inference, or "onnx". The default is "paddle", or "onnx" for INT8.
        precision: "float32", or "int8", which is refused unless it gives the float model's answer on 98% of samples.
        data: The samples to calibrate and check with, as after `--data`. INT8 otherwise takes the run's own.
        config, overrides, trust_imports, classes: As for `Predictor`.

    Example:
        >>> folder = export(fit("my_clips").weights, format="onnx", precision="int8")
    """
    weights, overrides = with_classes(weights, config, overrides, classes)
    check_request(weights, format, precision)
    cfg = model_config(weights, config, overrides, trust_imports, reads_data=precision == "int8")
    return export_model(cfg, weights, format, precision=precision, data=data)


@TASKS.register()
@TASKS.register(name="export")
def export_model(
    cfg: Config,
    weights: Location,
    format: Format | None = None,
    *,
    precision: Precision = "float32",
    data: Location | None = None,
) -> Path:
    """Write the graph and its description into `<output_dir>/export/`, and return that folder."""
    format = check_request(weights, format, precision)
    cfg = as_trained(checked(cfg), weights)
    start_logging(cfg.log_level)
    with holding(Path(cfg.output_dir)):  # A new training would replace the weights, and leave this export beside them.
        write_export(cfg, weights, format, folder := Path(cfg.output_dir, "export"), precision, data)
    return folder
