"""The person, camera or recording that each sample comes from."""

import posixpath
import re
from collections.abc import Collection, Sequence

from toolkit.errors import DataError
from toolkit.loader.sources.held_out import joined
from toolkit.loader.sources.left_out import say_once
from toolkit.loader.sources.names import canonical
from toolkit.loader.sources.recordings import recording_of
from toolkit.loader.sources.samples import Reader

# How file names usually tell their source: a word and its number, a letter and its number (`g01` in UCF-101),
# a numbered recording before a counter, and a folder within the class.
_USUAL_PATTERNS = (
    r"(?i)(?:person|subject|participant|patient|actor|user|session|camera|cam)[ _-]?\d+",
    r"(?<![A-Za-z0-9])[gpsGPS]\d+(?![a-z0-9])",
    r"^([^/]*\d[^/]*?)[ _-]+(?:c|clip|part|seg|segment|chunk|scene|frame|f)[ _-]?\d+(?:\.\w+)?$",
    r"^[^/]+/([^/]+)/[^/]+$",
)


def groups_of(reader: Reader, pattern: str | None) -> Sequence[str] | None:
    """By DATASET.group, else by a table's column. Else the time ranges of one recording are a group."""
    rows = range(len(reader.labels))
    if not pattern and reader.ranges:
        recordings = [recording_of(reader, row) for row in rows]
        return _one_for_each_recording(recordings, reader.groups) if reader.groups else recordings
    if not pattern:
        return reader.groups or None
    if reader.groups:
        say_once(f"The table's group column is not used, since the pattern '{pattern}' is given.")
    regex = re.compile(canonical(pattern))
    groups = [group_in(regex, canonical(reader.key(row))) for row in rows]
    if "" in groups:
        raise DataError(
            f"{reader.path(groups.index(''))}: the group pattern '{pattern}' finds nothing in its name or its path. "
            f"That is so for {groups.count('')} of the {len(groups)} samples. Widen the pattern, or rename them."
        )
    return groups


def _one_for_each_recording(recordings: Sequence[str], groups: Sequence[str]) -> list[str]:
    """Groups that appear in one recording become one, under the first one's name."""
    names: dict[int, str] = {}
    return [names.setdefault(own, name) for own, name in zip(joined(recordings, groups).tolist(), groups, strict=True)]


def point_out_groups(keys: Sequence[str], held_out: Collection[str]) -> None:
    """Warn if the names suggest sources that a split, drawn file by file, has put on both sides."""
    for pattern in _USUAL_PATTERNS:
        regex = re.compile(pattern)
        if not group_in(regex, keys[0]) or not all(groups := [group_in(regex, key) for key in keys]):
            continue
        trained = {group: key for key, group in zip(keys, groups, strict=True) if key not in held_out}
        pairs = ((key, group) for key, group in zip(keys, groups, strict=True) if key in held_out and group in trained)
        if len(set(groups)) > 1 and (pair := next(pairs, None)):
            say_once(
                f"{pair[0]} is held out and {trained[pair[1]]} is trained on, but both seem to come from "
                f"'{pair[1]}'. If so, the score will be too good. To keep each group together, add --group '{pattern}'"
            )
            return


def group_in(regex: re.Pattern[str], key: str) -> str:
    match = regex.search(posixpath.basename(key)) or regex.search(key)
    return next(filter(None, match.groups()), "" if regex.groups else match[0]) if match else ""
