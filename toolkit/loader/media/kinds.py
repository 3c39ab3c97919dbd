"""Whether a file is an image, a video or arrays. Training, predicting and serving all ask here."""

import os
import re
from contextlib import suppress
from typing import Literal

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause, check_file
from toolkit.loader.media.images import EncodedImage

# Suffixes say which files of a folder are worth opening. What a file is depends on its content alone.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif"}
    | {".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".jp2", ".j2k", ".jpf", ".jpx"}
    | {".tga", ".qoi", ".psd", ".pcx", ".sgi", ".ras", ".dds", ".ico"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".flv", ".wmv", ".asf"}
    | {".mpg", ".mpeg", ".mpe", ".m1v", ".m2v", ".ts", ".mts", ".m2t", ".m2ts", ".vob", ".mod", ".tod", ".wtv"}
    | {".ogv", ".ogm", ".mxf", ".dv", ".y4m", ".ivf", ".nut", ".rm", ".rmvb", ".dav", ".gif"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".h263", ".obu", ".mjpeg", ".mjpg"}
)
SKELETON_SUFFIX = ".npy"
EITHER_SUFFIXES = frozenset({".gif", ".png", ".apng", ".webp", ".avif", ".tif", ".tiff"})
"""The image suffixes whose files may be animations or stacks of pages, and so videos."""

_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|BM|II[*+]\0|MM\0[*+]|P[1-6f]\s|....ftyp(avi[fs]|hei[cxms]|mif1)"
    rb"|\0\0\0\x0cjP  |\xff\x4f\xff\x51|qoif|8BPS|DDS |\x01\xda|\x59\xa6\x6a\x95"
    rb"|\x0a[\0\2\3\5]\x01|\0\0\x01\0[^\0]\0|.\0[\2\3\x0a\x0b]\0{5}|.\x01[\1\x09]\0\0",  # PCX, ICO and TGA.
    re.DOTALL,
)
_ARRAYS_START = re.compile(rb"\x93NUMPY|\x80[\2-\5]")
_JPEG_AFTER_JPEG = b"\xff\xd9\xff\xd8\xff"
_MOST_PREVIEWS = 2
_BYTES_SEARCHED = 2**22


def kind_of(path: str | os.PathLike[str]) -> Literal["image", "video", "arrays"]:
    """One picture is an image. A film, an animation, a stack of pages and a folder of frames are videos.

    A file that is missing, empty or a Git LFS pointer is a DataError. Other damage shows when the file is opened.
    """
    path = os.fspath(path)
    if os.path.isdir(path) or needs_ffmpeg(path):
        return "video"
    if holds_arrays(path):
        return "arrays"
    with suppress(DataError):
        return "video" if len(EncodedImage(path)) > 1 else "image"
    return "image"


def needs_ffmpeg(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is for VideoReader: any file but an image or arrays, though a GIF that moves is one too."""
    path = os.fspath(path)
    if os.path.isdir(path):
        return False
    check_file(path)
    try:
        with open(path, "rb") as file:
            head = file.read(16)
            if head.startswith(b"\xff\xd8"):
                return _is_motion_jpeg(file.read(_BYTES_SEARCHED))
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({cause(error)}).") from error
    if head.startswith(b"GIF8"):
        with suppress(DataError):
            return len(EncodedImage(path)) > 1
        return True  # FFmpeg gives the frames before the damage.
    return _IMAGE_START.match(head) is None and not _starts_arrays(path, head)


def holds_arrays(path: str | os.PathLike[str]) -> bool:
    """Whether a readable file is a `.npy` file or a pickle."""
    with open(path, "rb") as file:
        return _starts_arrays(os.fspath(path), file.read(16))


def _starts_arrays(path: str, head: bytes) -> bool:
    """The oldest pickles have no mark, and neither has a damaged file, so a suffix counts too."""
    return bool(_ARRAYS_START.match(head)) or path.lower().endswith((".npy", ".pkl"))


def _is_motion_jpeg(data: bytes) -> bool:
    """A photo may also be followed by more JPEGs: previews, or depth and gain maps that its MPF table lists."""
    several = data.rfind(_JPEG_AFTER_JPEG) >= 0  # Twice as fast as counting, and nearly always the whole answer.
    return several and data.count(_JPEG_AFTER_JPEG) > _MOST_PREVIEWS and b"MPF\0" not in data
