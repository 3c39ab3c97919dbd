"""ELAN's .eaf files."""

from collections.abc import Iterator

from toolkit.loader.sources.annotations.annotation import Annotation
from toolkit.loader.sources.annotations.file import AnnotationFile
from toolkit.registry import ANNOTATIONS


@ANNOTATIONS.register()
def elan(file: AnnotationFile) -> Iterator[Annotation]:
    """Tiers with a controlled vocabulary hold classes, and the others then hold speech or notes."""
    if (root := file.xml).tag != "ANNOTATION_DOCUMENT":
        return
    linked = root.findall("HEADER/MEDIA_DESCRIPTOR")
    films = [each.attrib for each in linked if not each.get("MIME_TYPE", "").startswith("audio")]
    if films[1:]:
        file.say("only the first of its videos is used.")
    media = films[0] if films else linked[0].attrib if linked else {}
    video = media.get("RELATIVE_MEDIA_URL", ""), media.get("MEDIA_URL", ""), file.path.stem
    origin = int(media.get("TIME_ORIGIN", 0)) if films else 0
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    times = {slot: (int(value) + origin) / 1000 for slot, value in slots.items() if value}
    by_id = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
    kinds = root.iterfind("LINGUISTIC_TYPE[@CONTROLLED_VOCABULARY_REF]")
    controlled = {kind.get("LINGUISTIC_TYPE_ID") for kind in kinds}
    top = [tier for tier in root.iter("TIER") if not tier.get("PARENT_REF")]
    usual = [tier for tier in top if tier.get("LINGUISTIC_TYPE_REF") in controlled] or top
    yield Annotation(video, int(root.attrib["line"]))
    tiers = root.findall("TIER")
    for tier in tiers:
        for each in tier.iterfind("ANNOTATION/*"):
            timed, line, name = each, int(each.attrib["line"]), tier.attrib["TIER_ID"]
            for _ in tiers:  # A reference leads up one tier at a time.
                timed = by_id[timed.get("ANNOTATION_REF") or timed.get("ANNOTATION_ID")]
            start, end = (times.get(timed.get(f"TIME_SLOT_REF{edge}")) for edge in (1, 2))
            if start is not None and end is not None:
                label = each.findtext("ANNOTATION_VALUE", "").strip() or name
                yield Annotation(video, line, label, start, end, tier=name, optional=tier not in usual)
            else:
                file.leave_out(line, "annotations that are not aligned to a time")
