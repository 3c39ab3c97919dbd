"""An annotation file, or a folder of them, as the table that says the same."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolkit.config.data_keys import AnnotationKeys
from toolkit.errors import DataError, suggest
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.loader.sources.annotations.formats import annotations_in, candidates
from toolkit.loader.sources.annotations.marks import Mark, Range, find_videos
from toolkit.loader.sources.annotations.videos import Videos
from toolkit.loader.sources.left_out import LeftOut, reasons, say_once, some
from toolkit.loader.sources.listing import Listing
from toolkit.loader.sources.names import canonical, is_split, split_named
from toolkit.loader.sources.samples import NotFound, Unlabelled

_POINTS = "point events, which -o DATASET.annotations.point_seconds=1 would use"
_UNWATCHED_SECONDS = 1.0


class _Row(NamedTuple):
    mark: Mark
    label: str = ""
    range: Range | None = None


def read_annotations(
    path: Path, videos: Videos, options: AnnotationKeys, encoding: str | None, gaps: str | None
) -> Listing:
    """Its paths start from `videos.home`."""
    marks, left_out, others, companions = [], [], [], set()
    for each in candidates(path):
        file = AnnotationFile(each, videos, encoding, options.fps)
        marks += (own := [Mark(file, annotation) for annotation in annotations_in(file)])
        left_out += file.left_out
        others += [] if own or file.left_out else [each]
        companions |= file.companions
        file.forget()
    left_out += [LeftOut(str(each), "files that hold no annotations") for each in others if each not in companions]
    marks = _of_chosen_tiers(path, marks, options.tiers)
    for mark in marks:
        mark.edges()  # A fault of the file is told whether or not its video is there.
    marks = _with_videos(path, marks, videos, left_out)
    rows = list(_rows(marks, options.point_seconds, left_out))
    if not (timed := any(row.range for row in rows)):
        rows = _one_for_each_file(rows, left_out)
    if not any(row.label for row in rows):
        raise Unlabelled(f"{path}: it has no labels that can be used. {'. '.join(reasons(left_out))}".strip())
    rows, excerpts = _with_watched_time(rows, videos, gaps) if timed else (rows, False)
    splits = _splits(path, rows)
    say_once(f"{path}: its files are found as in {rows[0].mark.path}.", logging.INFO)
    return Listing(
        paths=[os.path.relpath(str(row.mark.path), videos.home) for row in rows],
        labels=[row.label for row in rows],
        ranges=[row.range for row in rows] if timed else [],
        groups=[row.mark.own.group or "" for row in rows] if all(row.mark.own.group for row in rows) else [],
        splits=splits if len(set(splits)) > 1 else [],
        places=[row.mark.place for row in rows],
        left_out=left_out,
        excerpts=excerpts,
    )


def _of_chosen_tiers(path: Path, marks: list[Mark], wanted: list[str] | None) -> list[Mark]:
    """Beside ranges, a label of the whole file describes the recording, so it is used only if it is chosen."""
    labelled = [mark.own for mark in marks if mark.own.label != ""]
    sizes, timed = Counter(own.tier for own in labelled), any(own.end is not None for own in labelled)
    for tier in set(wanted or ()) - sizes.keys():
        raise DataError(f"{path}: it has no tier '{tier}' with annotations. {suggest(tier, list(sizes))}")
    chosen = set(wanted or (own.tier for own in labelled if not own.optional and (own.end is not None or not timed)))
    if len(sizes) > 1:
        used, rest = (
            ", ".join(f"{t} ({n})" for t, n in sizes.items() if (t in chosen) == way) for way in (True, False)
        )
        others = f", and not {rest:.400}" if rest else ""
        message = f"{path}: its labels come from {used:.400}{others}. To choose, add -o DATASET.annotations.tiers=NAME"
        say_once(message, logging.WARNING if rest and not wanted else logging.INFO)
    return [mark for mark in marks if mark.own.label == "" or mark.own.tier in chosen]


def _with_videos(path: Path, marks: list[Mark], videos: Videos, left_out: list[LeftOut]) -> list[Mark]:
    """Few people have every video of a public set, so those that are missing are named and left out."""
    find_videos(marks)
    missing = list(dict.fromkeys(mark.written for mark in marks if not mark.path))
    if missing and not any(mark.path for mark in marks):
        raise NotFound(
            f"{path}: none of its videos was found under {videos.given or videos.home}: {some(missing)}. "
            "Put them there, or add -o DATASET.annotations.videos=FOLDER"
        )
    left_out += [LeftOut(name, "videos that were not found") for name in missing]
    return [mark for mark in marks if mark.path]


def _rows(marks: list[Mark], point_seconds: float | None, left_out: list[LeftOut]) -> Iterator[_Row]:
    for mark in sorted(marks, key=lambda mark: str(mark.path)):  # Each video is then opened once.
        label, edges = " ".join(canonical(str(mark.own.label)).replace(";", ",").split()), mark.edges()
        if edges is None:
            yield _Row(mark, label)
            continue
        start, end = mark.seconds(*edges)
        if start < end:
            yield _Row(mark, label, (start, end))
        elif point_seconds:
            length = float(mark.file.videos.edges(str(mark.path))[-1])
            end = min(end + point_seconds / 2, max(length, end))
            yield _Row(mark, label, (max(start - point_seconds / 2, 0), end))
        else:
            left_out.append(LeftOut(mark.place, _POINTS))


def _one_for_each_file(rows: list[_Row], left_out: list[LeftOut]) -> list[_Row]:
    labels: dict[str | None, set[str]] = defaultdict(set)
    for row in rows:
        labels[row.mark.path] |= {row.label} - {""}
    left_out += [LeftOut(str(path), "files with no label") for path, own in labels.items() if not own]
    marks = {row.mark.path: row.mark for row in rows if row.label}
    return [_Row(mark, ";".join(sorted(labels[path]))) for path, mark in marks.items()]


def _with_watched_time(rows: list[_Row], videos: Videos, gaps: str | None) -> tuple[list[_Row], bool]:
    """Where only a part of some recording was annotated, each annotated stretch becomes a range with no label."""
    watched: dict[str, list[_Row]] = defaultdict(list)
    for row in rows if gaps is None else ():
        if row.mark.own.watched:
            watched[str(row.mark.path)].append(row)
    rows = [row._replace(range=None) if row.mark.own.watched else row for row in rows]
    lengths = {path: float(videos.edges(path)[-1]) for path in watched}
    seen = {path: sum(row.range[1] - row.range[0] for row in own if row.range) for path, own in watched.items()}
    ranged = {row.mark.path for row in rows if row.label or row.range}
    bare = {row.mark.path: row for row in rows if row.mark.path not in ranged}
    kept = [*(row for row in rows if row.label or row.range), *bare.values()]
    if all(seen[path] > length - _UNWATCHED_SECONDS for path, length in lengths.items()):
        return kept, False
    for path, row in {str(row.mark.path): row for row in rows}.items():
        length = lengths.get(path) or float(videos.edges(path)[-1])
        for start, end in filter(None, (each.range for each in watched[path])) if path in watched else [(0.0, length)]:
            kept += [_Row(row.mark, "", (start, min(end, length)))] * (start < length)
    return kept, True


def _splits(path: Path, rows: list[_Row]) -> list[str]:
    """As the annotations say, or else as all their files, or the folders of those, are named."""
    files = {row.mark.file.path for row in rows}
    by_name = {file: _split_of_name(file.relative_to(path)) for file in files} if path.is_dir() else {}
    by_name = by_name if all(by_name.values()) else {}
    for subset in {row.mark.own.split for row in rows} - {None, "", "default"}:
        if not split_named(str(subset))[0]:
            say_once(f"{path}: its subset '{subset}' is not train, val or test, so it is trained on.")
    return [split_named(row.mark.own.split or "")[0] or by_name.get(row.mark.file.path) or "train" for row in rows]


def _split_of_name(file: Path) -> str | None:
    return split_named(next(filter(is_split, file.parts[:-1]), file.stem))[0]
