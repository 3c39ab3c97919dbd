"""The inputs that a path on the command line stands for."""

import os
from collections.abc import Iterator

from toolkit.errors import DataError
from toolkit.loader.media.source import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


def find_inputs(path: str, images: bool) -> Iterator[str | DataError]:
    """A file itself, or all that a folder holds at any depth. A fault takes its place in line, so the rest go on."""
    if not os.path.isdir(path):
        yield path
        return
    found = _walk(path, images, above=())
    wanted = "images" if images else "videos or frames"
    yield next(found, DataError(f"{path}: the folder holds no {wanted}. Check the path, or name the files themselves."))
    yield from found


def _walk(folder: str, images: bool, above: tuple[str, ...]) -> Iterator[str | DataError]:
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        names = sorted(name for name in os.listdir(folder) if name[0] != "." and name not in _SYSTEM_FOLDERS)
    except OSError as error:
        yield DataError(f"{folder}: this folder cannot be read ({error.strerror}).")
        return
    holds_inputs = False
    for path in (os.path.join(folder, name) for name in names):
        own = [path] if _has_suffix(path, IMAGE_SUFFIXES if images else VIDEO_SUFFIXES) else []
        for found in _walk(path, images, (*above, real)) if os.path.isdir(path) else own:
            holds_inputs = True
            yield found
    if not holds_inputs and any(_has_suffix(name, IMAGE_SUFFIXES) for name in names):
        yield folder  # The frames of one clip.


def _has_suffix(name: str, suffixes: frozenset[str]) -> bool:
    return os.path.splitext(name)[1].lower() in suffixes
