"""The annotations of ActivityNet, Charades, EPIC-Kitchens and AVA, and of sets that copy their forms."""

import re
from collections.abc import Iterator
from functools import cache

from toolkit.loader.sources.annotations.annotation import Annotation, runs
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.loader.sources.names import split_named
from toolkit.registry import ANNOTATIONS

_AVA_ROW = re.compile(r"[^,]+,\d+(\.\d+)?(,-?[01](\.\d+)?){4},\d+(,[\d.]*)?\s*")
_AVA_START = 900  # Also the length of a film that was cut to the annotated part.


@ANNOTATIONS.register()
def activitynet(file: AnnotationFile) -> Iterator[Annotation]:
    videos = file.json.get("database", file.json) if file.has() else {}
    if not (
        isinstance(videos, dict) and any(isinstance(one, dict) and "annotations" in one for one in videos.values())
    ):
        return
    for name, video in videos.items():
        where = Annotation(name, f"video {name}", split=video.get("subset"))
        if not video.get("annotations") and split_named(where.split or "")[0] == "test":
            file.leave_out(where.place, "test videos, whose labels are kept secret")
            continue
        yield where
        for number, each in enumerate(video["annotations"], 1):
            start, end = each["segment"]
            yield where._replace(place=f"{where.place}, annotation {number}", label=each["label"], start=start, end=end)


@ANNOTATIONS.register()
def charades(file: AnnotationFile) -> Iterator[Annotation]:
    """Its ranges often run a second or two past the length that it states, and stop there."""
    names = None
    for line, row in file.table("id", "subject", "actions"):
        if names is None:
            listed = file.beside("Charades*_v1_classes.txt")
            names = dict(re.findall(r"(c\d+) (.+)", listed.text if listed else ""))
        yield (where := Annotation(row["id"], line, group=row["subject"]))
        length = float(row.get("length") or "inf")
        for action in filter(None, row["actions"].split(";")):
            label, start, end = action.split()
            last = min(float(end), length) if float(start) < length else float(end)
            yield where._replace(label=names.get(label, label), start=start, end=last)


@ANNOTATIONS.register()
def epic_kitchens(file: AnnotationFile) -> Iterator[Annotation]:
    """A class gathers many words, such as `take` and `pick-up`, and only the lists of classes name it."""

    @cache
    def names(kind: str) -> dict[str, str]:
        if not (listed := file.beside(f"EPIC*_{kind}_classes.csv")):
            return {}
        rows = (row for _, row in listed.table("key" if "_100_" in listed.path.name else "class_key"))
        return {row.get("id") or row[f"{kind}_id"]: row.get("key") or row["class_key"] for row in rows}

    for line, row in file.table("video_id", "start_timestamp", "stop_timestamp", "verb_class", "noun_class"):
        where = Annotation(row["video_id"], line, "", row["start_timestamp"], row["stop_timestamp"])
        verb, noun = (names(kind).get(row[f"{kind}_class"], row[f"{kind}_class"]) for kind in ("verb", "noun"))
        yield where._replace(label=verb, tier="verb")
        yield where._replace(label=noun, tier="noun", optional=True)
        yield where._replace(label=f"{verb}+{noun}", tier="action", optional=True)


@ANNOTATIONS.register()
def ava(file: AnnotationFile) -> Iterator[Annotation]:
    """A row is one person's action in the second around a keyframe, which lies in minutes 15 to 30 of a film."""
    if not any(map(_AVA_ROW.fullmatch, file.head[:10])):
        return
    file.say("its boxes are not used. A moment has the actions of all the people in it.")
    listed = file.beside("ava_action_list*.pbtxt")
    names = {id: name for name, id in re.findall(r'name: "(.+)"\s+(?:label_)?id: (\d+)', listed.text if listed else "")}
    is_cut = cache(lambda video: abs((file.seconds(video) or 0) - _AVA_START) < 2)
    seconds = []
    for line, (video, time, *rest) in file.rows(","):
        middle = float(time) - _AVA_START * (float(time) >= _AVA_START and is_cut(video))
        where = Annotation(video, line, "", max(middle - 0.5, 0), middle + 0.5)
        seconds.append(where._replace(watched=True))
        if any(rest):
            seconds.append(where._replace(label=names.get(rest[4], rest[4])))
    yield from runs(seconds)
