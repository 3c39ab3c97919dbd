"""Whether data has several labels for a sample, and how such data is split."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.recordings import rows_by_recording
from toolkit.loader.sources.samples import Reader

_SLOPPY_SECONDS, _SLOPPY_SHARE = 0.5, 0.1
_SHARE_OF_SLIPS = 0.05


def why_several(reader: Reader) -> str | None:
    """What shows that the classes do not exclude each other, if anything does."""
    if not reader.joins_labels:
        return None
    labels = reader.labels
    for row, label in enumerate(labels):
        if ";" in label:
            return f"{reader.origin(row)} has several labels"
    if not reader.ranges:  # One class or none is a choice between two.
        return f"{reader.origin(labels.index(''))} has no label" if "" in labels and len(set(labels)) > 2 else None
    if not (pairs := list(_overlaps(reader))):
        return None
    shared, sizes = Counter(labels[row] for row in {row for pair in pairs for row in pair}), Counter(labels)
    fact = (
        f"{shared.total()} of the {len(labels)} ranges overlap one of another class, as at {reader.origin(pairs[0][1])}"
    )
    if shared.total() > _SHARE_OF_SLIPS * len(labels) or any(2 * n > sizes[label] for label, n in shared.items()):
        return fact
    say_once(f"{fact}. So few are taken for slips. If they are meant, add -o DATASET.multi_label=true")
    return None


def _overlaps(reader: Reader) -> Iterator[tuple[int, int]]:
    """Rows of different classes that share more time than a carelessly placed boundary explains."""
    labels, ranges = reader.labels, reader.ranges or ()
    for rows in rows_by_recording(reader, range(len(labels))).values():
        going: dict[str, tuple[float, float, int]] = {}  # Of each class, the range so far that ends last.
        for start, end, row in sorted((*(ranges[row] or (0.0, math.inf)), row) for row in rows if labels[row]):
            going = {label: other for label, other in going.items() if other[0] > start}
            for label, (other_end, other_start, other) in going.items():
                common, shorter = min(end, other_end) - start, min(end - start, other_end - other_start)
                if label != labels[row] and common > min(shorter / 2, max(_SLOPPY_SECONDS, _SLOPPY_SHARE * shorter)):
                    yield other, row
            going[labels[row]] = max(going.get(labels[row], ()), (end, start, row))  # type: ignore[assignment]


def strata(reader: Reader) -> list[str]:
    """Each row's rarest label, which is the one that a split is most likely to lose."""
    sizes = Counter(reader.single_labels())
    return [min(reader.labels_of(label), key=sizes.__getitem__, default="") for label in reader.labels]


def sparing_every_class(reader: Reader, held: list[str], keys: Sequence[str], groups: Sequence[object]) -> list[str]:
    """`held` without the groups that would take all of a class from training."""
    taken, own = set(held), list(map(reader.labels_of, reader.labels))
    trained = {label for key, labels in zip(keys, own, strict=True) if key not in taken for label in labels}
    needed = {group for group, labels in zip(groups, own, strict=True) if not trained.issuperset(labels)}
    spared = {key for key, group in zip(keys, groups, strict=True) if group in needed}
    return [key for key in held if key not in spared]
