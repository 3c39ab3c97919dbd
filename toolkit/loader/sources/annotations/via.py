"""The VGG Image Annotator: version 3's project and CSV exports, and version 2's labels of whole images."""

import json
from collections.abc import Iterator
from typing import Any

from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.registry import ANNOTATIONS

_FIRST_TITLE = "# CSV_HEADER = metadata_id"
_REGIONS = "regions drawn on one picture"
_CHECKBOX = 2


@ANNOTATIONS.register()
def via_project(file: AnnotationFile) -> Iterator[Annotation]:
    if not file.has("attribute", "file", "metadata", "view"):
        return
    project = file.json
    videos = {}
    for number, view in project["view"].items():
        media = project["file"][str(view["fid_list"][0])]
        source = media.get("src")  # It may hold the whole file.
        videos[number] = (source if isinstance(source, str) and not source.startswith("data:") else ""), media["fname"]
        yield Annotation(videos[number], f"file {number}")
    for name, entry in project["metadata"].items():
        where = Annotation(videos[str(entry["vid"])], f"entry {name}")
        yield from _entry(file, where, entry["z"], entry["xy"], entry["av"], project["attribute"])


@ANNOTATIONS.register()
def via_export(file: AnnotationFile) -> Iterator[Annotation]:
    stated = (line.partition("=")[2] for line in file.head if line.startswith("# ATTRIBUTE"))
    attributes = json.loads(next(stated, "{}").strip(",; \t\r\n"))
    for line, row in file.table(_FIRST_TITLE, "file_list", "metadata"):
        where = Annotation(json.loads(row["file_list"])[0] if row["file_list"][0] == "[" else row["file_list"], line)
        if "temporal_coordinates" in row:
            times, shape = json.loads(row["temporal_coordinates"]), json.loads(row["spatial_coordinates"])
        else:
            times, shape = [row["temporal_segment_start"], row["temporal_segment_end"]], []
        yield from _entry(file, where, times, shape, json.loads(row["metadata"]), attributes)


@ANNOTATIONS.register()
def via_images(file: AnnotationFile) -> Iterator[Annotation]:
    images = file.json.get("_via_img_metadata", file.json) if file.has() else {}
    for image in images.values():
        if not (isinstance(image, dict) and {"filename", "file_attributes"} <= image.keys()):
            return
        yield (where := Annotation(image["filename"], f"image {image['filename']}"))
        if image.get("regions"):
            file.leave_out(where.place, _REGIONS)
        for tier, value in image["file_attributes"].items():
            labels = [option for option, ticked in value.items() if ticked] if isinstance(value, dict) else [value]
            yield from (where._replace(label=label, tier=tier) for label in labels)


def _entry(
    file: AnnotationFile,
    where: Annotation,
    times: list[Any],
    shape: list[float],
    values: dict[str, str],
    attributes: dict[str, Any],
) -> Iterator[Annotation]:
    """The first attribute of a segment names its row in the timeline. Free text after that is a note."""
    if shape:
        file.leave_out(where.place, _REGIONS)
        return
    where = where._replace(start=times[0], end=times[-1]) if times else where
    given = {key: str(value) for key, value in values.items() if value not in ("", "_DEFAULT")}
    if not given:
        file.leave_out(where.place, "segments with no label")
    for number, (key, value) in enumerate(given.items()):
        known = attributes.get(key, key)
        attribute = known if isinstance(known, dict) else {"aname": known}
        options = attribute.get("options") or {}
        for choice in value.split(",") if options and attribute.get("type") == _CHECKBOX else [value]:
            label = options.get(choice, choice)
            yield where._replace(label=label, tier=attribute["aname"], optional=number > 0 and not options)
