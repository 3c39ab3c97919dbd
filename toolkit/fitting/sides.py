"""Which samples of an update count, and which of them are held out."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from toolkit.fitting.keeping import veiled
from toolkit.fitting.kept import KeptSample
from toolkit.loader.sources.groups import group_in
from toolkit.loader.sources.held_out import HELD_OUT_SHARE, hold_out, hold_out_groups
from toolkit.loader.sources.left_out import some
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

Some = Sequence[KeptSample]


def by_pattern(samples: Some, pattern: str) -> list[KeptSample]:
    """A sample in whose name it finds nothing keeps the group that it has."""
    regex = re.compile(pattern)
    return [each.but(group=group_in(regex, each.name) or each.group) for each in samples]


def unveiled(old: Some, new: Some) -> list[KeptSample]:
    clear = {veiled(each.group): each.group for each in new if each.group}
    return [each.but(group=clear.get(each.group or "", each.group)) for each in old]


def not_given_again(old: Some, new: Some, whole_recordings: bool) -> list[KeptSample]:
    """The old samples that no new one replaces."""
    given = defaultdict(list)
    for each in new:
        given[each.digest].append(each)
    rest, again, relabelled = [], [], 0
    for each in old:
        twins = [other for other in given.get(each.digest, ()) if whole_recordings or _overlap(each, other)]
        again += [twin.name for twin in twins[:1]]
        rest += [] if twins else [each]
        relabelled += bool(twins) and all(twin.labels != each.labels for twin in twins)
    if again and whole_recordings:
        names = list(dict.fromkeys(again))
        log.info(
            "%d recording(s) were known already, and now have only their new ranges: %s.", len(names), _some(names)
        )
    elif again:
        log.info(
            "%d sample(s) were known already: %s. Each counts once, under its new label, which differs for %d.",
            *(len(again), _some(again), relabelled),
        )
    return rest


def with_share_drawn(old: Some, new: Some, for_known_classes: bool, seed: int) -> list[KeptSample]:
    """Holds out some new samples of the classes that validation lacks, and of others if there are enough."""
    met = {each.digest for each in old} | {each.group for each in old if each.group}
    fresh = [each for each in new if met.isdisjoint((each.digest, each.group))]
    validated = {label for each in old if each.held_out for label in each.labels}
    sizes = Counter(label for each in [*old, *fresh] for label in each.labels)
    classes = [min(each.labels, key=sizes.__getitem__, default=None) for each in fresh]
    sources = Counter(label for label, _ in set(zip(classes, map(_source, fresh), strict=True)))
    wanted = {
        label
        for label, count in sources.items()
        if label not in {*validated, None} or (for_known_classes and count * HELD_OUT_SHARE >= 1)
    }
    if not wanted:
        return list(new)
    keys, labels = [each.digest for each in fresh], list(map(str, classes))
    if any(each.group for each in fresh):
        drawn = set(hold_out_groups(keys, labels, list(map(_source, fresh)), seed))
    else:
        drawn = set(hold_out(keys, labels, seed)) & {
            key for key, own in zip(keys, classes, strict=True) if own in wanted
        }
    return [each.but(held_out=each.digest in drawn) for each in new]


def on_one_side(known: Some, rest: Some, new: Some, class_names: Sequence[str]) -> list[KeptSample]:
    """`new` and then `rest`, which is a part of `known`. A file or a group that either holds out is held out whole."""
    everyone, divided = [*new, *rest], _divided(known) | _divided(new)
    files = {each.digest for each in [*known, *new] if each.held_out}
    groups = {each.group for each in everyone if each.digest in files} - divided - {None}
    held = [each.digest in files or each.group in groups for each in everyone]
    trained = {label for each, out in zip(everyone, held, strict=True) if not out for label in each.labels}
    if lost := {label for each in everyone for label in each.labels} - trained:
        needed = {_source(each) for each in everyone if lost.intersection(each.labels)}
        held = [out and _source(each) not in needed for each, out in zip(everyone, held, strict=True)]
        names = _some([class_names[label] for label in sorted(lost)])
        log.warning("All samples of %s would be held out, so they and their groups are trained on instead.", names)
    if moved := [each.name for each, out in zip(everyone, held, strict=True) if out and not each.held_out]:
        log.info(
            "%d sample(s) are held out and not trained on, since the same file or group is held out: %s.",
            *(len(moved), _some(moved)),
        )
    settled = [each.but(held_out=out) for each, out in zip(everyone, held, strict=True)]
    if both := sorted(_divided(settled)):
        log.warning("%d group(s) were given on both sides, which flatters validation: %s.", len(both), _some(both))
    return settled


def _divided(samples: Some) -> set[str]:
    held = {each.group for each in samples if each.held_out}
    return {each.group for each in samples if each.group and not each.held_out and each.group in held}


def _source(sample: KeptSample) -> str:
    return sample.group or sample.digest


def _overlap(one: KeptSample, other: KeptSample) -> bool:
    """Whether they share most of the shorter one. A sample with no range is its whole file."""
    if not (one.range and other.range):
        return True
    starts, ends = zip(one.range, other.range, strict=True)
    return bool(2 * (min(ends) - max(starts)) > min(end - start for start, end in (one.range, other.range)))


def _some(names: list[str]) -> str:
    return printable(some(names))
