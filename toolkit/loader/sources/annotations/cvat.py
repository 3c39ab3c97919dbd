"""CVAT's own XML, for video and for images, of a job, a task or a project."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from toolkit.loader.sources.annotations.annotation import Annotation, runs
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.registry import ANNOTATIONS


class _Task(NamedTuple):
    """A project numbers the frames of a subset's tasks in one run, so this one's start at `offset`."""

    video: Annotation
    offset: int
    step: int

    def shown(self, shape: Element, label: str, frame: int, until: int | None = None) -> Iterator[Annotation]:
        """A shape's label, and each of its attributes as a tier."""
        start, end = frame - self.offset, (until or frame + self.step) - self.offset
        where = self.video._replace(place=int(shape.attrib["line"]), start=start, end=end, frames=True)
        yield where._replace(label=label, tier="label")
        for attribute in shape.iterfind("attribute"):
            name, value = attribute.attrib["name"], (attribute.text or "").strip()
            if value not in ("", "false", "__undefined__"):
                yield where._replace(label=name if value == "true" else value, tier=name, optional=True)


@ANNOTATIONS.register()
def cvat(file: AnnotationFile) -> Iterator[Annotation]:
    if (root := file.xml).tag != "annotations" or root.find("meta") is None:
        return
    frames = {image: re.fullmatch(r"frame_(\d+)", image.attrib["name"]) for image in root.iterfind("image")}
    if not all(frames.values()):
        yield from _whole_images(file)
        return
    tasks: dict[str | None, _Task] = {}
    offsets: Counter[str] = Counter()
    for task in root.findall("meta//task") or root.findall("meta/job"):
        subset, first = task.findtext("subset") or "", int(task.findtext("start_frame") or 0)
        step = int(re.sub(r"\D", "", task.findtext("frame_filter") or "") or 1)
        names = task.findtext("source") or root.findtext("meta/source") or "", task.findtext("name") or ""
        own = () if root.find("meta/project") is not None else (file.path.stem, file.path.parent.name)
        video = Annotation((*names, *own), int(task.attrib["line"]), split=subset)
        tasks[task.findtext("id")] = tasks[None] = _Task(video, offsets[subset], step)
        offsets[subset] += first + step * int(task.findtext("size") or 0)
        yield video
        if last := task.findtext("stop_frame"):
            yield video._replace(start=first, end=int(last) + step, frames=True, watched=True)
    shown: list[Annotation] = []
    for track in root.iterfind("track"):
        shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
        numbers = [int(shape.attrib["frame"]) for shape in shapes]
        for shape, frame, until in zip(shapes, numbers, [*numbers[1:], None], strict=False):
            if shape.get("outside") != "1":
                shown += tasks[track.get("task_id")].shown(shape, track.attrib["label"], frame, until)
    for image, number in frames.items():
        for shape in image.iterfind("*[@label]") if number else ():
            shown += tasks[image.get("task_id")].shown(shape, shape.attrib["label"], int(image.attrib["name"][6:]))
    yield from runs(shown)


def _whole_images(file: AnnotationFile) -> Iterator[Annotation]:
    for image in file.xml.iterfind("image"):
        yield (where := Annotation(image.attrib["name"], int(image.attrib["line"]), split=image.get("subset")))
        for shape in image:
            if shape.tag == "tag":
                yield where._replace(label=shape.attrib["label"])
            else:
                file.leave_out(int(shape.attrib["line"]), "regions drawn on one picture")
