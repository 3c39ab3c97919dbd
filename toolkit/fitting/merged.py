"""Splits of both new samples and kept ones, whose files are gone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toolkit.errors import DataError
from toolkit.fitting.kept import KeptRecording, KeptSample
from toolkit.loader.sources.fingerprints import fingerprints
from toolkit.loader.sources.samples import Content, Reader, Recordings, Samples
from toolkit.loader.sources.timelines import Span, Timeline
from toolkit.target import Target


class Member(NamedTuple):
    """A new sample is also number `place` of `origin`."""

    sample: KeptSample
    origin: Samples | None = None
    place: int = 0

    @property
    def path(self) -> str:
        """A new file may have taken a kept one's name."""
        return self.origin.path(self.place) if self.origin else f"{self.sample.name} (kept {self.sample.digest[:8]})"


class Merged(Reader):
    def __init__(self, members: Sequence[Member], grouped: bool) -> None:
        self.members, samples = members, [each.sample for each in members]
        self.labels = [each.labels for each in samples]
        self.ranges = [each.range for each in samples] if any(each.range for each in samples) else None
        self.groups = [each.group or "no group" for each in samples] if grouped else None

    def load(self, index: int) -> Content:
        member = self.members[index]
        if not member.origin:
            raise DataError(f"{member.path}: only some descriptors were kept of it.")
        return member.origin.load(member.place)

    def path(self, index: int) -> str:
        return self.members[index].path

    def digest(self, index: int) -> str:
        return self.members[index].sample.digest

    def key(self, index: int) -> str:
        return self.path(index) if self.is_gone(index) else self.members[index].sample.name

    def fingerprint(self, index: int) -> str:
        return self.members[index].sample.fingerprint

    def is_gone(self, index: int) -> bool:
        return not self.members[index].origin


def side_of(reader: Merged, held_out: bool, target: Target, recordings: Mapping[str, KeptRecording]) -> Samples:
    """If `recordings` were kept, the samples have timelines."""
    rows = np.flatnonzero([each.sample.held_out == held_out for each in reader.members])
    members = [reader.members[row] for row in rows.tolist()]
    if target.multi_label:
        labels = np.zeros((len(members), len(target.class_names)), np.int64)
        for flags, member in zip(labels, members, strict=True):
            flags[member.sample.labels] = 1
    else:
        labels = np.array([each.sample.labels[0] for each in members], np.int64)
    samples = Samples(reader, rows, labels, list(target.class_names))
    if not (recordings and members):
        return samples
    _, firsts, ids = np.unique([each.path for each in members], return_index=True, return_inverse=True)
    timelines = [_timeline(members[row], recordings) for row in firsts]
    ranges = np.array([each.sample.range for each in members])
    return replace(samples, recordings=Recordings(timelines, rows[firsts])).cut(ids, ranges, labels)


def sample_of(samples: Samples, index: int, digest: str, held_out: bool) -> KeptSample:
    reader, row = samples.reader, int(samples.rows[index])
    if isinstance(reader, Merged):
        return reader.members[row].sample.but(range=samples.time_range(index), labels=samples.classes_of(index))
    return KeptSample(
        digest=digest,
        fingerprint=fingerprints(reader, [row])[0],
        name=reader.key(row),
        labels=samples.classes_of(index),
        held_out=held_out,
        group=None if reader.groups is None else str(reader.groups[row]),
        range=samples.time_range(index),
    )


def recording_of(samples: Samples, index: int) -> KeptRecording:
    assert samples.recordings and samples.timeline_ids is not None
    own = samples.recordings.timelines[samples.timeline_ids[index]]
    return KeptRecording(seconds=own.seconds, spans=list(own.spans), complete=own.complete, quiet=list(own.quiet))


def _timeline(member: Member, recordings: Mapping[str, KeptRecording]) -> Timeline:
    own = recording_of(member.origin, member.place) if member.origin else recordings[member.sample.digest]
    spans = tuple(Span(*span) for span in own.spans)
    return Timeline(member.path, own.seconds, spans, own.complete, member.sample.group, tuple(own.quiet))
