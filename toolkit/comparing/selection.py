"""The samples on which two models can fairly be compared."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from toolkit.config.node import Config
from toolkit.errors import ConfigError, DataError, ReelkitError
from toolkit.loader.sources.build import build_reader
from toolkit.loader.sources.fingerprints import fingerprints
from toolkit.loader.sources.held_out import rows_of_part
from toolkit.loader.sources.samples import Reader, Recordings, Samples
from toolkit.loader.sources.timelines import Timeline
from toolkit.runs.description import Description
from toolkit.runs.provenance import MOST_FINGERPRINTS
from toolkit.target import Target, membership

LETTERS = ("A", "B")


@dataclass
class Selection:
    """`samples` are labelled by the ids of the shared `classes`. `left_out` counts the others, by their reason."""

    samples: Samples
    classes: list[str]
    left_out: dict[str, int] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)

    def drop(self, unwanted: np.ndarray, why: str) -> None:
        if unwanted.any():
            self.left_out[why] = self.left_out.get(why, 0) + int(unwanted.sum())
            self.samples = self.samples.take(np.flatnonzero(~unwanted))

    def require_samples(self) -> None:
        if not len(self.samples):
            raise DataError(
                f"No sample is left to compare on: {in_words(self.left_out)}. "
                "Give samples that neither model was trained on, with --data."
            )


def in_words(left_out: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {why}" for why, count in left_out.items())


def shared_classes(targets: Sequence[Target]) -> list[str]:
    first, second = targets
    if first.multi_label != second.multi_label:
        raise ConfigError("One model gives several labels and the other one, so no figure fits both. Test each alone.")
    shared = [name for name in second.class_names if name in first.class_names]
    if len(shared) < (1 if second.multi_label else 2):
        raise ConfigError(
            f"The models share {len(shared)} class(es), which is too few to compare them. "
            f"A has {first.class_names!r:.200}, and B has {second.class_names!r:.200}."
        )
    return shared


def select(samples: Samples, names: list[str], classes: list[str], models: Sequence[Description]) -> Selection:
    """`names` are those of the samples' ids."""
    chosen = Selection(relabelled(samples, names, classes), classes)
    if not samples.multi_label:
        others = sorted({names[id] for id in samples.labels[chosen.samples.labels < 0].tolist()})
        chosen.drop(chosen.samples.labels < 0, f"of a class that they do not share ({', '.join(others):.200})")
    rows = np.unique(np.concatenate([samples.rows, samples.recordings.rows if samples.recordings else []]).astype(int))
    seen: list[np.ndarray] = []
    for letter, model in zip(LETTERS, models, strict=True):
        known, is_complete = _trained_on(model, samples.reader, rows)
        seen.append(rows[known])
        if not is_complete:
            chosen.cautions.append(
                f"Not all of {letter}'s training data is known. If it includes these samples, its score is too good."
            )
    chosen.drop(np.isin(chosen.samples.rows, np.intersect1d(seen[0], seen[1])), "that both were trained on")
    for letter, own in zip(LETTERS, seen, strict=True):
        chosen.drop(np.isin(chosen.samples.rows, own), f"that {letter} was trained on")
    for letter, own in zip(LETTERS, seen, strict=True):
        if (groups := chosen.samples.groups) is not None and samples.reader.groups is not None:
            familiar = np.isin(groups, np.asarray(samples.reader.groups)[own]).sum()
            fact = f"{familiar:,} of the samples come from groups that {letter} was trained on, which flatters it."
            chosen.cautions += [fact] if familiar else []
    chosen.samples = _without_recordings(chosen.samples, np.concatenate(seen))
    return chosen


def relabelled(samples: Samples, names: Sequence[str], wanted: Sequence[str]) -> Samples:
    """With the ids of `wanted`. Any other class becomes -1 or is dropped, and its time counts for nothing."""
    places = {name: id for id, name in enumerate(wanted)}
    ids = np.array([places.get(name, -1) for name in names])
    if samples.multi_label:
        labels = np.zeros((len(samples), len(wanted)), samples.labels.dtype)
        labels[:, ids[ids >= 0]] = membership(samples.labels, len(names))[:, ids >= 0]
    else:
        labels = ids[samples.labels]

    def renumbered(timeline: Timeline) -> Timeline:
        spans = tuple(span._replace(label=int(ids[span.label])) for span in timeline.spans if ids[span.label] >= 0)
        if len(spans) == len(timeline.spans):
            return replace(timeline, spans=spans)
        others = [span[:2] for span in timeline.spans if ids[span.label] < 0 and samples.multi_label]
        return replace(timeline, spans=spans, complete=False, quiet=tuple(sorted([*timeline.gaps(), *others])))

    found = samples.recordings
    recordings = found and Recordings(list(map(renumbered, found.timelines)), found.rows)
    return replace(samples, labels=labels, class_names=list(wanted), recordings=recordings)


def _without_recordings(samples: Samples, rows: np.ndarray) -> Samples:
    if not samples.recordings or samples.timeline_ids is None:
        return samples
    kept = np.flatnonzero(~np.isin(samples.recordings.rows, rows))
    recordings = Recordings([samples.recordings.timelines[place] for place in kept], samples.recordings.rows[kept])
    return replace(samples, recordings=recordings, timeline_ids=np.searchsorted(kept, samples.timeline_ids))


def _trained_on(model: Description, reader: Reader, rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which rows the model has learned from, and whether that can be told of all.

    A model without a provenance knows its training data by its place, or else by the names that it held out.
    """
    own = fingerprints(reader, rows)
    if model.provenance:
        return model.provenance.has_seen(own), model.provenance.complete
    data = model.trained_on or {}
    held_out = data.get("held_out") or ()
    with suppress(ReelkitError):
        # MotionDataset would write its clips where a stranger's file says.
        if (source := data.get("train")) and source.get("format") == "MotionDataset":
            source = Config(format="FolderDataset", root=f"{source.get('root')}/{source.get('subset')}")
        if source:
            training = build_reader(Config(source, test_mode=False), "DATASET.train")
            used = rows_of_part(training, held_out, None)[0]
            if known := set(fingerprints(training, used[:MOST_FINGERPRINTS])) - {""}:
                return np.array([each in known for each in own], bool), len(used) <= MOST_FINGERPRINTS
    spared = np.isin([reader.key(row) for row in rows.tolist()], list(held_out))
    return ~spared if spared.any() else spared, bool(spared.any())
