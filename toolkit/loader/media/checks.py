"""The limits and checks that all sources of frames share."""

import operator
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from toolkit.errors import DataError
from toolkit.runtime.urls import is_url, without_secrets

MAX_VIDEO_PIXELS = 8192 * 4608  # Above 8K cinema. A decoder holds up to 16 frames at once.
MAX_IMAGE_PIXELS = 12288 * 10240  # Above a 108-megapixel camera.
_LONGEST_LFS_POINTER = 1024


def check_pixels(path: str, size: tuple[int, int], limit: int) -> None:
    if size[0] * size[1] > limit:
        raise DataError(f"{path}: {size[0]} x {size[1]} is over the limit of {limit:,} pixels a frame. Scale it down.")


def check_indices(path: str, indices: Iterable[int], count: int) -> list[int]:
    try:
        numbers = [operator.index(index) for index in indices]
    except TypeError:
        raise DataError(f"{path}: frames are asked for by a list of whole numbers, not by {indices!r}.") from None
    for number in numbers:
        if not 0 <= number < count:
            raise DataError(f"{path}: frame {number} is outside 0-{count - 1}.")
    return numbers


def check_file(path: str) -> os.stat_result:
    """The status of a file that can be read to its end, unlike a pipe or a device."""
    if is_url(path):
        raise DataError(f"{without_secrets(path)}: a file is needed here, not a URL. Download it first.")
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: {cause(error)}. Check the path.") from error
    if not stat.S_ISREG(status.st_mode):
        raise DataError(f"{path}: it is {'a folder, ' if stat.S_ISDIR(status.st_mode) else ''}not a regular file.")
    if not status.st_size:
        raise DataError(f"{path}: the file is empty. Copy or download it again.")
    if status.st_size < _LONGEST_LFS_POINTER and _is_lfs_pointer(path):
        raise DataError(f"{path}: it is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    return status


def _is_lfs_pointer(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read().startswith(b"version https://git-lfs.")
    return False


def fingerprint(path: str) -> tuple[str, int, int]:
    """A key that changes when the file does."""
    status = check_file(path)
    return os.path.abspath(path), status.st_size, status.st_mtime_ns


def cause(error: Exception) -> str:
    """What went wrong, without the error number and path that the system and FFmpeg add."""
    return str(getattr(error, "strerror", None) or error).rstrip(".")
