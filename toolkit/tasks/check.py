"""`--check`: read all the data before a run does, and say what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from tqdm import tqdm

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config
from toolkit.config.resolve import checked
from toolkit.errors import ConfigError, DataError, DataProblems
from toolkit.loader.audit import Finding, audit
from toolkit.loader.dali import dali_dataset
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.sources.left_out import reasons
from toolkit.loader.sources.synthetic import SyntheticDataset
from toolkit.loader.splits import count_samples, open_split, read_target, training_source
from toolkit.registry import TASKS
from toolkit.report.of_run import examples_part
from toolkit.report.page import write_page
from toolkit.report.strips import Gallery
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.log import printable
from toolkit.target import BACKGROUND, Target

_SIZES_SHOWN, _SEQUENCES_DRAWN = 3, 12


@dataclass
class _Split:
    name: str
    dataset: Dataset
    findings: list[Finding]

    def class_name(self, label: int) -> str:
        names = self.dataset.class_names or ()
        return names[label] if label < len(names) else str(label)

    def class_sizes(self) -> Counter[int]:
        return Counter(label for index in range(len(self.dataset)) for label in self.dataset.samples.classes_of(index))

    def is_background(self, index: int) -> bool:
        samples = self.dataset.samples
        return bool(samples.timelines()) and set(map(self.class_name, samples.classes_of(index))) <= {BACKGROUND}

    def place(self, index: int) -> str:
        span = self.dataset.samples.time_range(index)
        return self.dataset.path(index) + (f" from {span[0]:g} to {span[1]:g} s" if span else "")


@TASKS.register()
def check(cfg: Config) -> str:
    """A report on every split. With problems, not mere notes, it is raised in a DataProblems."""
    cfg = checked(cfg, ["DATASET.cache=false"])  # It is the files that are checked.
    target = read_target(cfg)
    splits, problems = _read_splits(cfg, target)
    notes = list(_untrained_classes(splits, target.count))
    for split in splits:
        problems += _faults(split)
        notes += [f"{split.name}: {reason}" for reason in reasons(split.dataset.samples.left_out)]
    for description, harmful in _copies(splits):
        (problems if harmful else notes).append(description)
    lines = [line for split in splits for line in _summary(split)] + _class_table(splits) + _drawings(cfg, splits)
    for title, entries in (("Notes", notes), ("Problems", problems)):
        if entries:
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)]
    report = "\n".join(map(printable, lines))
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        message = f"--check found {count}; the report lists each. The first is {printable(problems[0])}"
        raise DataProblems(message, report)
    return f"{report}\n\nNo problems found."


def _read_splits(cfg: Config, target: Target) -> tuple[list[_Split], list[str]]:
    splits: list[_Split] = []
    problems: list[str] = []
    for name in SPLITS:
        try:
            dataset = _open(cfg, name, target)
        except DataError as error:
            problems.append(f"{name}: {' '.join(str(error).splitlines())}")
            continue
        if dataset is None:
            continue
        if name == "test" and splits and splits[-1].name == "valid" and _same_samples(splits[-1].dataset, dataset):
            splits[-1].name = "valid and test"
            continue
        findings = tqdm(audit(dataset, usable_cores()), name, len(dataset), leave=False, unit="sample", disable=None)
        splits.append(_Split(name, dataset, list(findings)))
    if not splits and not problems:
        raise ConfigError("The config has no DATASET.train, valid or test to check. Add one, or give --data.")
    return splits, problems


def _open(cfg: Config, name: str, target: Target) -> Dataset | None:
    through_dali = name == "train" and cfg.get("DALI_LOADER") and not (cfg.get("PIPELINE") or {}).get("train")
    if through_dali and training_source(cfg, dali=True):
        return dali_dataset(cfg, target)
    return open_split(cfg, name, target) if cfg.DATASET.get(name) else None


def _same_samples(one: Dataset, other: Dataset) -> bool:
    same_labels = len(one) == len(other) and bool((one.labels == other.labels).all())
    return same_labels and all(
        one.path(index) == other.path(index) and one.samples.time_range(index) == other.samples.time_range(index)
        for index in range(len(one))
    )


def _summary(split: _Split) -> Iterator[str]:
    readable = [finding for finding in split.findings if finding.frames]
    yield f"{split.name}: {len(split.findings)} samples, {len(split.findings) - len(readable)} unreadable"
    if split.dataset.samples.left_out:
        tally = count_samples(split.dataset, unreadable=len(split.findings) - len(readable))
        yield f"  {tally['found']} found, {tally['used']} used; the notes say why"
    if timelines := split.dataset.samples.timelines():
        seconds = sum(timeline.seconds for timeline in timelines)
        empty = sum(end - start for timeline in timelines for start, end in timeline.gaps())
        yield f"  {len(timelines)} recordings of {seconds:.0f} s in all, {empty / seconds:.0%} of it background"
    if split.dataset.samples.multi_label:
        counts = split.dataset.labels.sum(axis=1)
        yield f"  labels of a sample: {_spread(counts.tolist())}; {(counts == 0).sum()} samples have none"
    if not readable:
        return
    if sizes := Counter(finding.size for finding in readable if finding.size):
        commonest = ", ".join(f"{wide} x {high} ({count})" for (wide, high), count in sizes.most_common(_SIZES_SHOWN))
        others = f", and {len(sizes) - _SIZES_SHOWN} more" if len(sizes) > _SIZES_SHOWN else ""
        yield f"  sizes: {commonest}{others}; short side {_spread(list(map(min, sizes.elements())))}"
    yield f"  frames: {_spread([finding.frames for finding in readable])}"


def _spread(values: Sequence[int]) -> str:
    low, high = min(values), max(values)
    return str(low) if low == high else f"{low} to {high}, median {median(values):g}"


def _class_table(splits: Sequence[_Split]) -> list[str]:
    splits = [split for split in splits if split.dataset.labelled]
    counts = [split.class_sizes() for split in splits]
    rows = [["class", *(split.name for split in splits)]]
    rows += [
        [splits[0].class_name(label), *(str(count[label]) for count in counts)]
        for label in sorted(set().union(*counts))
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return ["", *table] if splits else []


def _drawings(cfg: Config, splits: Sequence[_Split]) -> list[str]:
    """Unlike a video, a skeleton cannot be opened to see whether it was saved rightly."""
    parts = [
        partial(examples_part, Gallery(split.dataset), cfg.seed, _SEQUENCES_DRAWN, f"Samples of {split.name}")
        for split in splits
        if split.dataset.pipeline.reads is SkeletonSource and split.dataset.labelled
    ]
    if not parts or cfg.get("private"):
        return []
    page = Path(cfg.output_dir, "check.html")
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_page(page, f"{cfg.model_name}: the skeletons", "Each should look like its class.", parts)
    except OSError as error:
        return ["", f"The drawings could not be written to {page}: {error.strerror}"]
    return ["", f"Some sequences are drawn in {page}"]


def _faults(split: _Split) -> Iterator[str]:
    for index, finding in enumerate(split.findings):
        if finding.fault:
            state = "is damaged" if finding.frames else "cannot be read"
            yield f"{split.name}: {split.place(index)} {state}: {finding.fault}"


def _untrained_classes(splits: Sequence[_Split], count: int | None) -> Iterator[str]:
    if splits and splits[0].name == "train" and count:
        absent = sorted(set(range(count)) - set(splits[0].class_sizes()))
        if absent:
            names = ", ".join(map(splits[0].class_name, absent[:10])) + (", ..." if len(absent) > 10 else "")
            yield f"train has no sample of {len(absent)} of the {count} classes: {names}"


def _copies(splits: Sequence[_Split]) -> Iterator[tuple[str, bool]]:
    """Each group of identical samples, and whether it would falsify a score or teach two labels for one input."""
    groups: dict[bytes, dict[object, tuple[_Split, int]]] = defaultdict(dict)
    for split in splits:
        if not isinstance(split.dataset.samples.reader, SyntheticDataset):
            for index, finding in enumerate(split.findings):
                # An empty scene may look the same to the last bit in any recording.
                if finding.digest and not split.is_background(index):
                    # `repeat_times` lists a skeleton several times on purpose.
                    same = index if finding.size else (split.place(index), *split.dataset.samples.classes_of(index))
                    groups[finding.digest][split.name, same] = split, index
    for group in (group.values() for group in groups.values() if len(group) > 1):
        names = {split.name for split, _ in group}
        leaked = "train" in names and len(names) > 1
        labels = {tuple(split.dataset.samples.classes_of(index)) for split, index in group if split.dataset.labelled}
        disputed = len(labels) > 1
        why = ", in training and in evaluation" * leaked + ", with different labels" * disputed
        places = ", ".join(f"{split.place(index)} ({split.name})" for split, index in group)
        yield f"identical samples{why}: {places}", leaked or disputed
