"""Whether data that comes without a config is for a model of images, of videos or of skeletons."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.addresses import is_address
from toolkit.loader.media.array_files import open_record
from toolkit.loader.media.kinds import IMAGE_SUFFIXES, kind_of
from toolkit.loader.media.skeleton import SkeletonSource
from toolkit.loader.media.source import ImageSource
from toolkit.loader.sources.build import build_reader
from toolkit.loader.sources.layout import Section
from toolkit.loader.sources.listed import ListedFiles
from toolkit.loader.sources.walk import (
    AMONG_SKELETONS,
    COMPANION,
    OF_A_SKELETON,
    Walk,
    entries,
    is_named_after,
    moving,
    names_skeleton,
    stem_of,
)

_PHOTO_SUFFIXES = IMAGE_SUFFIXES - {".gif"}
_LOOKED_AT = 8
_FEWEST_FRAMES = 3
_PHOTOS_FOR_A_STRAY_VIDEO = 10


def mostly_skeletons(section: Section) -> bool:
    """Arrays that are named after a picture or a video are its sidecars, and do not count."""
    if "root" not in section:
        reader = build_reader(section, "--data")
        if isinstance(reader, ListedFiles) and reader.first_annotation:
            return False
        return 2 * sum(names_skeleton(reader.path(row)) for row in range(len(reader.labels))) > len(reader.labels)
    found = Walk(images=False, skeletons=True)
    for folder in entries(section["root"])[0]:
        found.add(folder)
    if not (pictures := [path for path, why in found.left_out if why in (AMONG_SKELETONS, OF_A_SKELETON)]):
        return bool(found.samples)
    stems = set(map(stem_of, pictures))
    inner = {path: os.path.relpath(path, section["root"]).split(os.sep)[1:] for path in found.samples}
    own = [path for path, names in inner.items() if not any(is_named_after(name, stems) for name in names)]
    return len(own) > len(pictures) and any(map(_is_skeleton, own[:_LOOKED_AT]))


def _is_skeleton(path: str) -> bool:
    with suppress(DataError):
        return isinstance(open_record(path), SkeletonSource)
    return False


def mostly_images(section: Section) -> bool:
    """A video model takes photos too, so it is chosen unless the videos are strays."""
    if "root" not in section:
        reader = build_reader(section, "--data")
        if isinstance(reader, ListedFiles) and (first := reader.first_annotation):
            name = first.video if isinstance(first.video, str) else next(filter(None, first.video), "")
            return os.path.splitext(name)[1].lower() in _PHOTO_SUFFIXES
        paths = [reader.path(row) for row in range(len(reader.labels))]
        pictures = [path for path in paths if os.path.splitext(path)[1].lower() in _PHOTO_SUFFIXES]
        photos = len(pictures) - len(moving(pictures))
        return not reader.ranges and photos > _PHOTOS_FOR_A_STRAY_VIDEO * (len(paths) - photos)
    as_clips, as_images = Walk(images=False), Walk(images=True)
    for folder in entries(section["root"])[0]:
        as_clips.add(folder, is_class=True)
        as_images.add(folder, is_class=True)
    pictures, clips = as_images.samples, len(as_clips.samples) - as_clips.borrowed
    if len(pictures) == as_images.borrowed:
        if not clips:
            build_reader(section, "--data")  # Raises the reason.
        return False
    in_folder = Counter(os.path.dirname(path) for path in pictures)
    frame_folders = [clip for clip in as_clips.samples if clip in in_folder]
    if not clips or 2 * len(frame_folders) < clips:
        # The video of a Live Photo adds nothing that an image model would miss.
        paired = sum(why == COMPANION for _, why in as_clips.left_out)
        return as_clips.borrowed > max(_PHOTOS_FOR_A_STRAY_VIDEO * (clips - paired), clips)
    in_clips = sum(in_folder[clip] for clip in frame_folders)
    return 2 * in_clips < len(pictures) or not _look_like_frames(frame_folders, pictures)


def are_images(paths: Iterable[str]) -> bool:
    """Whether the inputs hold photos and no video. What cannot be read decides nothing, and is reported later."""
    kinds = set()
    for path in paths:
        if is_address(path):
            return False
        if os.path.isdir(path):
            clips, pictures = Walk(images=False).add(path).samples, Walk(images=True).add(path).samples
            folders = [clip for clip in clips if os.path.isdir(clip)]
            videos = set(clips) - {*folders, *pictures} or (folders and _look_like_frames(folders, pictures))
            kinds |= {"video"} if videos else {"image"} if pictures else set()
        else:
            with suppress(DataError):
                kinds.add(kind_of(path))
    return kinds == {"image"}


def _look_like_frames(folders: list[str], pictures: list[str]) -> bool:
    """A frame resembles the next one, which a photograph filed beside another does not."""
    likenesses = []
    for folder in folders[:: max(1, len(folders) // _LOOKED_AT)]:
        paths = [path for path in pictures if os.path.dirname(path) == folder]
        if len(paths) < _FEWEST_FRAMES:
            likenesses.append(0.0)
            continue
        try:
            first, second = (ImageSource(path).read([0])[0].astype(np.float32) for path in paths[len(paths) // 2 :][:2])
        except DataError:
            continue
        alike = (
            first.shape == second.shape and np.abs(first - second).mean() <= 0.75 * np.abs(first - first.mean()).mean()
        )
        likenesses.append(float(alike))
    return not likenesses or 2 * sum(likenesses) >= len(likenesses)
