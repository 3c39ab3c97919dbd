"""Which files are annotations, and which reader takes each."""

import csv
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from toolkit.errors import DataError
from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.file import JSON_SUFFIXES, XML_SUFFIXES, AnnotationFile
from toolkit.loader.sources.annotations.videos import Videos, files_under
from toolkit.loader.sources.rows import names_media
from toolkit.registry import ANNOTATIONS

_SUFFIXES = JSON_SUFFIXES | XML_SUFFIXES | {".csv", ".tsv"}
_DEEPEST = 2


def candidates(path: Path) -> list[Path]:
    """The file, or those of the folder that may be annotations. A user's reader may take any that is not media."""
    if not path.is_dir():
        return [path]
    any_suffix = not all(map(ANNOTATIONS.is_built_in, ANNOTATIONS.names()))
    files = map(Path, files_under([str(path)], _DEEPEST))
    return [file for file in files if file.suffix.lower() in _SUFFIXES or (any_suffix and not names_media(file.name))]


def annotations_in(file: AnnotationFile) -> Iterator[Annotation]:
    """From the first reader that finds anything, with the users' own first."""
    for name in sorted(ANNOTATIONS.names(), key=ANNOTATIONS.is_built_in):
        last = None
        try:
            for last in ANNOTATIONS.get(name)(file):
                yield last
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, csv.Error) as error:
            at = file.line or (f"after {last.place}" if last else 0)
            place = file.place(at) if at else file.path
            fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise DataError(f"{place}: the reader '{name}' cannot follow this ({fault:.200}).") from error
        if last or file.left_out:
            return


def first_annotation(path: Path, videos: Videos, encoding: str | None) -> Annotation | None:
    """None if this is no annotation file, nor a folder with one."""
    for each in candidates(path):
        file = AnnotationFile(each, videos, encoding)
        marks = (Annotation("", 0) for _ in file.left_out)  # It looks at the list only once the reader has run.
        if first := next(chain(annotations_in(file), marks), None):
            return first
    return None
