"""--dry_run -w FILE: what a stored model is. It runs none of the model's code, and reads none of its data."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.modeling.hub.model import is_hub_model, open_hub_model
from toolkit.modeling.weights.files import read_arrays, read_metadata
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import check_files, is_export, open_export
from toolkit.runs.folder import network_in_words
from toolkit.runs.provenance import Provenance
from toolkit.runtime.log import printable
from toolkit.target import SCORE_NAMES, Target

_MOST_CLASSES_LISTED = 100
_PARTS = {"validation": "Validation", "estimate": "Cross-validation", "events": "Events, where they were tuned"}
_FIGURES = {key: f"{name} {{:.1%}}" for key, name in SCORE_NAMES.items()} | {
    "samples": "{:,.0f} samples",
    "time_accuracy": "time accuracy {:.1%}",
    "event_f1": "event F1 {:.2f}",
    "false_alarms_per_hour": "{:.1f} false alarms an hour",
    "alarm_delay": "alarm delay {:.1f} s",
}


def describe_model(weights: Location) -> str:
    """Say in words what a model is: its classes, input, training data, accuracy, thresholds and versions.

    Args:
        weights: A .pdparams file, a run's folder, an export, or a Hugging Face model's name or folder.

    Example:
        >>> print(describe_model("output/my_clips"))
    """
    lines = _of_export(Path(weights)) if is_export(weights) else _of_weights(weights)
    return "\n".join(map(printable, lines))


def _of_export(path: Path) -> Iterator[str]:
    folder, graph = open_export(path)
    check_files(folder, graph)
    model = graph.description(with_data=True)
    yield f"Model: {folder}, an export for {graph.format} in {graph.precision}"
    if found := graph.quantisation:
        yield f"  It gives the float model's answer on {found.agreement:.1%} of {found.checked_on} samples."
    yield from _facts(model, {}, graph.steps)
    yield f"  exported on {graph.created:%Y-%m-%d} by Reelkit {graph.reelkit_version}, in format {graph.format_version}"


def _of_weights(weights: Location) -> Iterator[str]:
    hub = open_hub_model(weights) if is_hub_model(weights) else None  # It may refuse before any large download.
    file = locate(weights)
    size = f"{sum(array.size for array in read_arrays(file).values()):,} numbers"
    metadata = read_metadata(file) or {}
    model = Description.from_metadata(metadata)
    if hub:
        cfg = hub.config
        model = Description(cfg, Target.of(cfg.DATASET.get("class_names"), None, bool(cfg.DATASET.get("multi_label"))))
    if not model.config:
        yield f"Model: {file}, with {size}"
        yield "Reelkit did not write it, so it records no classes, input, training data or accuracy. Use it with -c."
        return
    yield f"Model: {file}"
    yield f"  {network_in_words(model.config.get('MODEL') or {})}, with {size}"
    if hub and not hub.classifies:
        use = "give them as text with --classes" if hub.reads_text else "fine-tune it with --data"
        yield f"Classes: none of its own; {use}"
        yield from _revisions(model)
        yield from _input(model, None)
    else:
        yield from _facts(model, metadata, None)


def _facts(model: Description, metadata: Mapping[str, Any], steps: list[str] | None) -> Iterator[str]:
    yield from _classes(model)
    yield from _input(model, steps)
    yield from _data(model)
    yield from _accuracy(model.provenance, metadata, model.target)
    yield from _events(model)
    if imports := model.config.get("imports"):
        yield f"Python files of its own, which run only under --trust_imports: {imports}"
    yield "Private: " + ("yes, it names no file of its data" if model.config.get("private") else "no")
    yield "Versions:"
    if known := model.provenance:
        yield f"  trained on {known.trained} by Reelkit {known.reelkit_version}, with Paddle {known.paddle_version}"
    else:
        yield "  those of its training are not recorded"
    yield from _revisions(model)


def _revisions(model: Description) -> Iterator[str]:
    yield from (f"  {name} at commit {commit}" for name, commit in (model.config.get("hub_revisions") or {}).items())


def _classes(model: Description) -> Iterator[str]:
    target, counts = model.target, model.provenance.per_class if model.provenance else None
    names, kind = target.class_names, "any number for each sample" if target.multi_label else "one for each sample"
    yield f"Classes: {len(names):,}, {kind}" if names else "Classes: their names are not recorded"
    for id, name in enumerate(names[:_MOST_CLASSES_LISTED]):
        facts = [] if counts is None else [f"{counts[id] if id < len(counts) else 0:,} training samples"]
        facts += (
            [f"threshold {target.cutoffs[id]:.3g}"] if target.cutoffs is not None and target.cutoffs[id] >= 0 else []
        )
        facts += ["an alarm"] if id in (target.alarms or ()) else []
        yield f"  {name}" + (f": {', '.join(facts)}" if facts else "")
    if len(names) > _MOST_CLASSES_LISTED:
        yield f"  and {len(names) - _MOST_CLASSES_LISTED:,} more"
    if target.cutoffs is None:
        yield "Thresholds: none, so the likeliest class is the answer"


def _input(model: Description, steps: list[str] | None) -> Iterator[str]:
    seconds = model.calibration.clip_seconds
    try:
        pipeline = Preprocessing(model.config).pipeline
        kind = "skeletons or features" if pipeline.reads else "images" if pipeline.frames == 1 else "videos"
        steps = steps or pipeline.describe()
    except ConfigError:  # It has an op of the user's, which is not imported.
        kind, stages = "as its pipeline says", model.config.get("PIPELINE") or Config()
        steps = steps or [f"{stage}: {ops}" for stage, ops in (stages.get("test") or stages.get("valid") or {}).items()]
    yield f"Input: {kind}" + (f"; its training clips were about {seconds:g} s long" if seconds else "")
    yield from (f"  {step}" for step in steps)
    yield f"  It {'can' if model.calibration.familiarity else 'cannot'} tell when an input is unlike its training data."


def _data(model: Description) -> Iterator[str]:
    held_out = (model.trained_on or {}).get("held_out")
    known, facts = model.provenance, []
    if known:
        facts.append(f"{known.samples:,} samples")
        facts += (
            [f"{known.recordings:,} recordings of {(known.seconds or 0) / 60:.1f} minutes"] if known.recordings else []
        )
        facts += [f"{known.groups:,} groups"] if known.groups else []
        facts += [f"{known.earlier_samples:,} more in the models that it started from"] if known.earlier_samples else []
    facts += [f"{len(held_out):,} files held out"] if held_out else []
    if known and known.held_out_earlier:
        facts.append(f"{known.held_out_earlier:,} earlier samples held out as descriptors")
    yield f"Training data: {', '.join(facts if known else ['its size is not recorded', *facts])}"


def _accuracy(known: Provenance | None, metadata: Mapping[str, Any], target: Target) -> Iterator[str]:
    lines = []
    for part, figures in ((known and known.scores) or {}).items():
        shown = [form.format(figures[key]) for key, form in _FIGURES.items() if figures.get(key) is not None]
        if figures.get("low") is not None and figures.get("high") is not None:
            shown.append(f"95% interval {figures['low']:.1%} to {figures['high']:.1%}")
        lines.append(f"  {_PARTS.get(part, part)}: {', '.join(shown)}")
    if not lines and isinstance(score := metadata.get("score"), float):
        lines.append(f"  Validation: {SCORE_NAMES[target.score]} {score:.1%}, after epoch {metadata.get('epoch')}")
    yield from ["Accuracy:", *lines] if lines else ["Accuracy: not recorded; --test measures it"]


def _events(model: Description) -> Iterator[str]:
    if (events := model.calibration.events) is None:
        yield "Events: not tuned, so --events uses its defaults"
        return
    yield (
        f"Events: a window of {events.window:g} s every {events.step:g} s, smoothed over {events.smoothing:g} s "
        f"to each side; the shortest is {events.shortest:g} s"
    )
    for id, (name, threshold) in enumerate(zip(model.target.class_names, events.thresholds or (), strict=False)):
        if id in events.alarms if events.alarms else model.target.is_alarm[id]:
            yield f"  {name}: threshold {threshold:.3g}"
