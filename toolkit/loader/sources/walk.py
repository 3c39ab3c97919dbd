"""The samples that a folder holds at any depth, for training and for predicting alike."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from toolkit.errors import DataError
from toolkit.loader.media.kinds import (
    EITHER_SUFFIXES,
    IMAGE_SUFFIXES,
    SKELETON_SUFFIX,
    VIDEO_SUFFIXES,
    kind_of,
    needs_ffmpeg,
)
from toolkit.loader.media.record import Record
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.sources.left_out import LeftOut, reasons, say_once
from toolkit.loader.sources.names import is_split

COMPANION = "pictures that belong to a video beside them"
SKELETON = "arrays, such as skeletons, where the model is for pictures"
OF_A_SKELETON, AMONG_SKELETONS = "pictures that belong to a skeleton beside them", "pictures among skeletons"
_SYSTEM_NAMES = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Icon\r"}
# Notes, and what cameras and file managers write beside a picture.
_OF_NO_MATTER = {".txt", ".md", ".db", ".ini", ".xmp", ".aae", ".thm"}
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_COVERS = {"cover", "folder", "poster", "preview", "thumb", "thumbnail"}
_WORD_END = re.compile(r"[\W_]|$")


@dataclass
class Walk:
    """Every file ends in `samples`, in a sample that is a folder of frames, or in `left_out`, unless it cannot matter.

    `borrowed` counts the samples of the other kind: a video model's photos, or an image model's videos.
    `faults` are folders that cannot be read. With `skeletons`, the samples are `.npy` files and no others.
    """

    images: bool
    skeletons: bool = False
    samples: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    faults: list[DataError] = field(default_factory=list)
    borrowed: int = 0

    def add(self, folder: str, is_class: bool = False, above: tuple[str, ...] = ()) -> "Walk":
        """A folder of nothing but pictures is one clip to a video model, unless it `is_class`."""
        real = os.path.realpath(folder)
        if real in above:  # A link to a folder that holds it.
            return self
        try:
            folders, files = entries(folder)
        except DataError as error:
            self.faults.append(error)
            return self
        if self.skeletons:
            self._add_skeletons(files)
            for subfolder in folders:
                self.add(subfolder, above=(*above, real))
            return self
        pictures, videos = self._media(files)
        start = len(self.samples)
        self.samples += pictures if self.images else videos
        films = set() if self.images else {os.path.splitext(path)[0] for path in videos}
        for subfolder in folders:
            self.add(subfolder, above=(*above, real))
            if subfolder in films and self.samples[-1] == subfolder:  # Its frames, which would be a second sample.
                self._leave([self.samples.pop()], COMPANION)
        clips = len(self.samples) - start
        if self.images and is_class:
            self._add_videos(videos, set(map(stem_of, pictures)))
        elif self.images:
            self._leave(videos, "videos, where the model is for images")
        elif pictures and not clips and not is_class:
            self.samples.append(folder)
        elif clips == 1 and not is_class:
            self._leave(pictures, COMPANION)
        else:
            self._add_photos(pictures, {stem_of(path) for path in videos} | set(map(os.path.basename, folders)))
        return self

    def _add_skeletons(self, files: list[str]) -> None:
        sequences = list(filter(names_skeleton, files))
        self.samples += sequences
        stems = set(map(stem_of, sequences))
        for path in files:
            if _suffix(path) in _MEDIA_SUFFIXES:
                self._leave([path], OF_A_SKELETON if is_named_after(stem_of(path), stems) else AMONG_SKELETONS)
            elif not names_skeleton(path) and _suffix(path) not in _OF_NO_MATTER:
                self._leave([path], "not .npy files")

    def _media(self, files: list[str]) -> tuple[list[str], list[str]]:
        pictures, videos, gifs = [], [], []
        for path in files:
            suffix = _suffix(path)
            if suffix == ".gif":
                gifs.append(path)
            elif suffix in IMAGE_SUFFIXES:
                pictures.append(path)
            elif suffix in VIDEO_SUFFIXES:
                videos.append(path)
            elif suffix not in _OF_NO_MATTER:
                self._leave([path], SKELETON if suffix in (".npy", ".npz") else "neither images nor videos")
        if not self.images and (stacks := moving(pictures)):
            pictures, videos = [path for path in pictures if path not in stacks], sorted([*videos, *stacks])
        # A GIF may be a video or an image. Among other images it is a stray: a preview, or a site's error picture.
        if len(gifs) <= len(pictures):
            self._leave(gifs, "GIFs among other images")
            return pictures, videos
        return (sorted(pictures + gifs), videos) if self.images else (pictures, sorted(videos + gifs))

    def _add_photos(self, pictures: list[str], clips: set[str]) -> None:
        """A thumbnail, a Live Photo's still or an extracted frame has a name that starts with its clip's."""
        for path in pictures:
            stem = stem_of(path)
            if is_named_after(stem, clips) or (clips and stem.lower() in _COVERS):
                self._leave([path], COMPANION)
            else:
                self.samples.append(path)
                self.borrowed += 1

    def _add_videos(self, videos: list[str], photos: set[str]) -> None:
        own = [path for path in videos if stem_of(path) not in photos]
        self._leave([path for path in videos if stem_of(path) in photos], "videos that belong to a photo beside them")
        self.samples += own
        self.borrowed += len(own)

    def _leave(self, paths: list[str], why: str) -> None:
        self.left_out += [LeftOut(path, why) for path in paths]


def entries(folder: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The paths of the visible subfolders and files, in an order that is the same everywhere."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if entry.name[0] != "." and entry.name not in _SYSTEM_NAMES:
                    (folders if entry.is_dir() else files).append(entry.path)
    except OSError as error:
        raise DataError(f"{folder}: this folder cannot be read ({error.strerror}).") from error
    return sorted(folders), sorted(files)


def moving(pictures: list[str]) -> set[str]:
    """The animations and stacks of pages. Only files tell, so all are opened only if the first or the last is one."""
    either = [path for path in pictures if _suffix(path) in EITHER_SUFFIXES]
    return set(filter(_moves, either)) if any(map(_moves, {*either[:1], *either[-1:]})) else set()


def _moves(path: str) -> bool:
    with suppress(DataError):
        return not needs_ffmpeg(path) and kind_of(path) == "video"
    return False


def may_matter(path: str) -> bool:
    return _suffix(path) not in _OF_NO_MATTER or is_split(stem_of(path))


def names_skeleton(path: str) -> bool:
    return _suffix(path) == SKELETON_SUFFIX


def is_named_after(name: str, stems: Collection[str]) -> bool:
    return any(name[: end.start()] in stems for end in _WORD_END.finditer(name))


def with_samples(root: str | os.PathLike[str]) -> Iterator[str]:
    """The subfolders that hold pictures or videos. Only where `root` has none at all do skeletons count."""
    suffixes = _MEDIA_SUFFIXES if _holds(root, _MEDIA_SUFFIXES) else {SKELETON_SUFFIX}
    return (folder for folder in entries(root)[0] if _holds(folder, suffixes))


def _holds(folder: str | os.PathLike[str], suffixes: Collection[str], above: tuple[str, ...] = ()) -> bool:
    """Whether there is such a file at any depth."""
    if (real := os.path.realpath(folder)) in above or not os.access(folder, os.R_OK):
        return False
    folders, files = entries(folder)
    found = any(_suffix(path) in suffixes for path in files)
    return found or any(_holds(subfolder, suffixes, (*above, real)) for subfolder in folders)


def find_inputs(path: str, images: bool, reads: type[Record] | None = None) -> Iterator[str | DataError]:
    """A file itself, or all that a folder holds. A fault is yielded, so that the rest go on."""
    if not os.path.isdir(path):
        yield path
        return
    found = Walk(images, reads is SkeletonSource).add(path)
    for reason in reasons(found.left_out):
        say_once(f"{path}: {reason}.")
    yield from found.faults
    yield from sorted(found.samples, key=lambda sample: sample.split(os.sep))
    if not found.samples and not found.faults:
        wanted = ".npy files" if found.skeletons else "images" if images else "videos or frames"
        yield DataError(f"{path}: the folder holds no {wanted}. Check the path, or name the files themselves.")


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
