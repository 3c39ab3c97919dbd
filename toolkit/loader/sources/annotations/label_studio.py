"""Label Studio's JSON export, one task of it, or the message of a webhook."""

import math
import re
from collections.abc import Iterator
from typing import Any

from toolkit.loader.sources.annotations.annotation import Annotation, runs
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.loader.sources.annotations.videos import as_path
from toolkit.loader.sources.rows import names_media
from toolkit.registry import ANNOTATIONS

_ANNOTATED = {"annotations", "completions"}


@ANNOTATIONS.register()
def label_studio(file: AnnotationFile) -> Iterator[Annotation]:
    tasks, rate = file.json if isinstance(file.json, list) else [file.json], file.fps
    if file.has("annotation", "task") or file.has("result", "task"):  # The second is what cloud storage receives.
        tasks = [file.json["task"] | {"annotations": [file.json.get("annotation", file.json)]}]
        stated = re.search(r'(?i)framerate="([\d.]+)"', str(file.json.get("project")))
        rate = rate or (float(stated[1]) if stated else None)
    if not any(isinstance(task, dict) and "data" in task and task.keys() & _ANNOTATED for task in tasks):
        return
    for number, task in enumerate(tasks, 1):
        place = f"task {task.get('id', number)}"
        done = [
            each for each in task.get("annotations") or task.get("completions", ()) if not each.get("was_cancelled")
        ]
        media = [value for value in task["data"].values() if isinstance(value, str) and names_media(as_path(value))]
        if not (done and media):
            file.leave_out(place, "tasks with no video or image" if done else "tasks that nobody has annotated")
            continue
        *others, chosen = sorted(done, key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at", "")))
        if others:
            file.say("where a task has several annotations, only its ground truth, or else its latest, is used.")
        yield (video := Annotation(task["data"].get("video", media[0]), place))
        for region in chosen["result"]:
            where = video._replace(place=f"{place}, region {region.get('id')}", tier=region.get("from_name", ""))
            yield from _region(file, where, region.get("type", ""), region.get("value", {}), rate)


def _region(
    file: AnnotationFile, where: Annotation, kind: str, value: dict[str, Any], rate: float | None
) -> Iterator[Annotation]:
    labels = value.get("timelinelabels") or value.get("labels") or value.get("choices") or ()
    spans: list[Annotation] = []
    if "ranges" in value:
        spans = [_frames(file, where, each["start"], each["end"], rate) for each in value["ranges"]]
    elif keys := sorted(value.get("sequence", ()), key=lambda key: key["frame"]):
        # A box is there at each keyframe, and from an enabled one on to the next.
        rate = rate or (keys[-1]["frame"] / keys[-1]["time"] if keys[-1].get("time") else None)
        for key, following in zip(keys, [*(key["frame"] for key in keys[1:]), math.inf], strict=True):
            spans.append(_frames(file, where, key["frame"], following if key.get("enabled") else key["frame"], rate))
        spans = list(runs(spans))
    elif kind in ("labels", "choices") and "text" not in value and "x" not in value:
        spans = [where._replace(start=value.get("start"), end=value.get("end"))]
    if not (spans and labels):
        file.leave_out(where.place, f"results of the type {kind}, with no label of a time or a file")
    for span in spans:  # Choices about a region describe it further.
        yield from (span._replace(label=label, optional=kind == "choices" and bool(span.end)) for label in labels)


def _frames(file: AnnotationFile, where: Annotation, first: float, last: float, rate: float | None) -> Annotation:
    """It counts frames from 1, at the project's frameRate, which an export does not state."""
    if rate:
        return where._replace(start=max(first - 1, 0) / rate, end=last / rate)
    file.say(
        "its frame numbers are taken for the videos' own. If the project's frameRate (24 by default) was not the "
        "videos' rate, give it with -o DATASET.annotations.fps=24"
    )
    return where._replace(start=max(first - 1, 0), end=last, frames=True)
