"""Where the paths of a list start from."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.sources.left_out import say_once, some
from toolkit.loader.sources.names import on_disk, split_named
from toolkit.loader.sources.rows import names_media
from toolkit.loader.sources.walk import entries

logger = logging.getLogger(__name__)

_PATHS_PROBED = 32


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


def search(
    file: Path, data_prefix: str | None, split: str | None, forms: list[list[str]]
) -> tuple[str, int, str] | None:
    """For paths that are not there as written: the folder that holds them, which of their `forms`, and their suffix.

    Published lists leave out the extension, and the folder where that is named after the split, as `train_images` is.
    """
    top = next(filter(os.path.isdir, possible_bases(file, data_prefix)[:2]), str(file.parent))
    found = {}
    for base in (top, *entries(top)[0]):
        for form, paths in enumerate(forms):
            if suffixes := _suffixes(base, _probes(paths)):
                found[base] = (base, form, suffixes.most_common(1)[0][0])
    own = [base for base in found if split and split_named(os.path.basename(base))[0] == split]
    choices = [top] if top in found else own or list(found)
    if len(choices) > 1:
        raise DataError(f"{file}: its files could be those in any of {some(choices)}. Write the folder in each path.")
    if not choices:
        return None
    base, form, suffix = found[choices[0]]
    say_once(f"{file}: its files are found as in {os.path.join(base, forms[form][0])}{suffix}.", logging.INFO)
    return base, form, suffix


def point_out_unlisted(listed: set[str]) -> None:
    folders = sorted(filter(os.path.isdir, {os.path.dirname(path) for path in listed}))
    if rest := [
        path for folder in folders for path in entries(folder)[1] if path not in listed and names_media(path[-6:])
    ]:
        say_once(f"{len(rest)} files beside the listed ones are in no row, and are left out: {some(rest)}.")


def _suffixes(base: str, probes: Sequence[str]) -> Counter[str]:
    found = Counter("" for path in probes if is_there(base, path))
    wanted = {on_disk(os.path.join(base, path)) for path in probes}
    for folder in filter(os.path.isdir, {os.path.dirname(path) for path in wanted}):
        parts = map(os.path.splitext, entries(folder)[1])
        found.update(suffix for stem, suffix in parts if stem in wanted and names_media(suffix))
    return found


def _probes(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: max(len(paths) // _PATHS_PROBED, 1)]
