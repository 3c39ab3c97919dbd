"""Where the paths of a list start from."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import TypeVar

from toolkit.errors import DataError
from toolkit.loader.media.kinds import VIDEO_SUFFIXES
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.listing import Listing
from toolkit.loader.sources.names import canonical, on_disk, split_named
from toolkit.loader.sources.rows import names_media
from toolkit.loader.sources.samples import Reader
from toolkit.loader.sources.walk import entries, names_skeleton

logger = logging.getLogger(__name__)

_PATHS_PROBED = 32
_Row = TypeVar("_Row")


def is_there(base: str, path: str) -> bool:
    return os.path.exists(on_disk(os.path.join(base, path)))


def possible_bases(file: Path, data_prefix: str | None) -> list[str]:
    prefix = os.path.expanduser(data_prefix or "")
    return list(dict.fromkeys([prefix, str(file.parent / prefix), "", str(file.parent)]))


def find_base(file: Path, data_prefix: str | None, paths: Sequence[str]) -> tuple[str, bool]:
    """The folder that the list's paths start from, and whether any were found there.

    One folder serves the whole list, so that a missing file is never replaced by its namesake elsewhere.
    """
    probes = _probes(paths)
    bases = possible_bases(file, data_prefix)
    found = {base: [path for path in probes if is_there(base, path)] for base in bases}
    best = max(bases, key=lambda base: len(found[base]))
    if not best and (shared := set(found[best]) & set(found[str(file.parent)])):
        example = min(shared)
        if not os.path.samefile(on_disk(example), on_disk(str(file.parent / example))):
            logger.warning(
                "%s: %s is both in the working folder, which is used, and beside the list. Set data_prefix to choose.",
                file,
                example,
            )
    return best, bool(found[best])


def search(file: Path, data_prefix: str | None, split: str | None, listing: Listing) -> tuple[Listing, str] | None:
    """For paths that are not there as written: the rows with their files' real names, and the folder that holds them.

    Published lists leave out the extension, the class's folder, and the split's folder, such as `train_images`.
    """
    top = next(filter(os.path.isdir, possible_bases(file, data_prefix)[:2]), str(file.parent))
    ranged, suffixes, found = bool(listing.ranges) and all(listing.ranges), cache(_suffixes_by_stem), {}
    probed = list(_forms(listing.take(_probes(range(len(listing.paths)))), ranged))

    def real(base: str, path: str) -> str | None:
        if is_there(base, path):
            return path
        folder, name = os.path.split(on_disk(os.path.join(base, path)))
        suffix = suffixes(folder).get(canonical(name))
        return suffix and path + suffix

    for base in (top, *entries(top)[0]):
        hits = [sum(bool(real(base, path)) for path in form.paths) for form in probed]
        if any(hits):
            found[base] = hits.index(max(hits))
        if top in found:
            break
    own = [base for base in found if split and split_named(os.path.basename(base))[0] == split]
    if len(choices := own or list(found)) > 1:
        raise DataError(f"{file}: its files could be those in any of {some(choices)}. Write the folder in each path.")
    if not choices:
        return None
    base, form = choices[0], next(islice(_forms(listing, ranged), found[choices[0]], None))
    paths = [real(base, path) or path for path in form.paths]
    say_once(f"{file}: its files are found as in {os.path.join(base, paths[0])}.", logging.INFO)
    return replace(form, paths=paths), base


def point_out_loose_ends(tables: Mapping[str, Reader], several: bool) -> None:
    """Warn of files that are in no row, and of whole files that are in rows which disagree."""
    uses: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for split, table in tables.items():
        for row, label in enumerate(table.labels):
            own = uses[os.path.normpath(table.path(row))]
            own.update([] if table.ranges and table.ranges[row] else [(split, label)])
    if leaked := [path for path, own in uses.items() if {"train"} < {split for split, _ in own}]:
        say_once(f"{len(leaked)} files are in training and in evaluation, so the score is too good: {some(leaked)}.")
    if not several and (disputed := [path for path, own in uses.items() if len({label for _, label in own}) > 1]):
        say_once(
            f"{len(disputed)} files are in rows with different labels, and each row is a sample of its own: "
            f"{some(disputed)}. To give them all their labels at once, add -o DATASET.multi_label=true"
        )
    folders = sorted(filter(os.path.isdir, {os.path.dirname(path) for path in uses}))
    files = (path for folder in folders for path in entries(folder)[1])
    is_sample = names_skeleton if all(map(names_skeleton, uses)) else names_media
    if rest := [path for path in files if path not in uses and is_sample(path[-6:])]:
        say_once(f"{len(rest)} files beside the listed ones are in no row, and are left out: {some(rest)}.")


def _forms(listing: Listing, ranged: bool) -> Iterator[Listing]:
    forms = [replace(listing, paths=[path.lstrip("/") for path in listing.paths])]  # Places365 writes `/class/file`.
    if ranged:  # Kinetics is handed out already cut, with the range in each name.
        stems = (os.path.splitext(path)[0] if names_media(path) else path for path in listing.paths)
        spans = zip(stems, filter(None, listing.ranges), strict=True)
        cut = [f"{path}_{start:06.0f}_{end:06.0f}" for path, (start, end) in spans]
        forms.insert(0, replace(listing, paths=cut, ranges=[]))
    yield from forms
    for form, space in product(forms, " _"):
        pairs = zip(listing.names or listing.labels, form.paths, strict=True)
        yield replace(form, paths=[f"{label.replace(' ', space)}/{path}" for label, path in pairs])


def _suffixes_by_stem(folder: str) -> dict[str, str]:
    """Of a video and its thumbnail, the video's."""
    parts = (os.path.splitext(os.path.basename(path)) for path in (entries(folder)[1] if os.path.isdir(folder) else ()))
    ranked = sorted(parts, key=lambda part: part[1].lower() in VIDEO_SUFFIXES)
    return {canonical(stem): suffix for stem, suffix in ranked if names_media(suffix)}


def _probes(rows: Sequence[_Row]) -> Sequence[_Row]:
    return rows[:: max(len(rows) // _PATHS_PROBED, 1)]
