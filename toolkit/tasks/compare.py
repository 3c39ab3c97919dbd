"""--test -w A -w B: two models on the same samples."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.comparing.page import write_comparison
from toolkit.comparing.scoring import Contender
from toolkit.comparing.selection import select, shared_classes
from toolkit.comparing.verdict import Answers, Comparison
from toolkit.config.node import Config
from toolkit.config.private import names_no_samples
from toolkit.errors import ConfigError, DataError, JobError
from toolkit.inference.stored_config import model_config
from toolkit.loader.dataset import Dataset
from toolkit.loader.given_data import with_data
from toolkit.loader.splits import open_split
from toolkit.report.of_test import cautions_of_update
from toolkit.report.private import gallery_of
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import describe
from toolkit.runtime.log import start_logging
from toolkit.target import Target


def compare(
    a: Location,
    b: Location,
    data: Location | None = None,
    group: str | None = None,
    *,
    gaps: str | None = None,
    config: Location | Config | None = None,
    overrides: Iterable[str] | None = None,
    trust_imports: bool = False,
) -> dict[str, Any]:
    """Score two models on the same samples, write `comparison/` in B's folder, and return its comparison.json.

    Args:
        a, b: Weights, run folders or exports. What `b` gets right and `a` does not counts as fixed.
        data: The samples, as after `--data`. The default is B's test split. What either was trained on is left out.
        group, gaps: As for `fit`.
        config, overrides, trust_imports: As for `Predictor`. They apply to both models.

    Example:
        >>> compare("output/march", "output/april", data="new_clips")["top1"]
        {'a': 0.81, 'b': 0.9, 'p': 0.012, 'groups': None, 'better': 'b', 'mcnemar_p': 0.012}
    """
    overrides = [overrides] if isinstance(overrides, str) else list(overrides or ())
    contenders = [Contender(each, model_config(each, config, overrides, trust_imports, True)) for each in (a, b)]
    start_logging((cfg := contenders[1].cfg).log_level)
    models, targets = [describe(a), describe(b)], [each.engine.target for each in contenders]
    classes = shared_classes(targets)
    dataset = _given(contenders, data, group, gaps) if data else _own_test_split(contenders, models)
    if not dataset.labelled:
        raise DataError("The test samples have no labels, so they cannot tell which model is better. Give --data.")
    selection = select(dataset.samples, dataset.class_names or targets[1].class_names, classes, models)
    selection.require_samples()
    selection.cautions += [] if data else cautions_of_update(cfg, models[1])

    events: list[np.ndarray | None] = [None, None]
    if selection.samples.timelines():
        told = [name for name in classes if all(each.rule.told[each.rule.names.index(name)] for each in contenders)]
        for each in contenders:
            each.watch(selection)
        events = [each.event_counts(told) for each in contenders] if told else events
    found = [each.score(selection.samples, selection) for each in contenders]
    selection.drop(~(read := found[0].read & found[1].read), "that cannot be read")
    selection.require_samples()
    answers = [
        Answers(str(each.weights), each.engine.target, own.probabilities[read], counts)
        for each, own, counts in zip(contenders, found, events, strict=True)
    ]
    private = any(each.cfg.get("private") for each in contenders)
    gallery = gallery_of(contenders[1].dataset(selection.samples), private)
    try:
        return write_comparison(Path(cfg.output_dir), Comparison(selection, answers), gallery, private)
    except OSError as error:
        raise JobError(
            f"Could not write {error.filename}: {error.strerror}. Choose another folder: -o output_dir=DIR."
        ) from error


def _given(contenders: Sequence[Contender], data: Location, group: str | None, gaps: str | None) -> Dataset:
    """Data without a test or validation split is taken whole, since `select` knows the training samples by content."""
    first, second = (each.engine.target for each in contenders)
    names = list(dict.fromkeys([*second.class_names, *first.class_names]))
    trained_on = {"class_names": names, "held_out": None, "multi_label": second.multi_label}
    cfg = Config(contenders[1].cfg, DATASET=Config(contenders[1].cfg.DATASET, label_list=None))
    cfg = with_data(cfg, data, group=group, gaps=gaps, trained_on=trained_on, training=False, comparing=True)
    return open_split(cfg, "test", Target.of(cfg.DATASET.class_names, multi_label=second.multi_label))


def _own_test_split(contenders: Sequence[Contender], models: Sequence[Description]) -> Dataset:
    for each, model in list(zip(contenders, models, strict=True))[::-1]:
        if not names_no_samples(each.cfg.DATASET.get("test")):
            target = each.engine.target
            named = Target.of(target.class_names, multi_label=target.multi_label)
            return open_split(each.cfg, "test", named, model.held_out_under(each.cfg))
    raise ConfigError("Neither model records where its test samples are. Give them with --data.")
