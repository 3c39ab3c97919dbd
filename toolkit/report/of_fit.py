"""The parts that only the report of a no-config fit has."""

import math
from typing import Literal, NamedTuple

from toolkit.metrics.detections import Detections
from toolkit.report.findings import Findings, Suspect
from toolkit.report.page import Markup, bar, section, table, tag, tile, two_lines
from toolkit.report.sections import taken_for, wrong_label
from toolkit.report.strips import Gallery

_PICTURED_SUSPECTS = 12
_NEGLIGIBLE = 0.01
_NEARLY_PERFECT = 0.98


class Outlook(NamedTuple):
    """Whether more samples would help, and the sentence that says why."""

    helps: Literal["yes", "no", "unknown"]
    reason: str


def outlook(findings: Findings) -> Outlook:
    """Compares the end of the learning curve with the point nearest to half as many samples."""
    if len(findings.learning_curve) < 2:
        return Outlook("unknown", "There are too few samples to tell whether more would help.")
    *earlier, (size, top1) = findings.learning_curve
    fewer, before = min(earlier, key=lambda point: abs(point[0] - size / 2))
    change = f"Going from {fewer:,} to {size:,} training samples took the {_merit(findings, 'accuracy')} "
    change += f"from {before:.1%} to {top1:.1%}."
    standard_error = math.sqrt(top1 * (1 - top1) / max(len(findings.judged), 1))
    if top1 >= _NEARLY_PERFECT:
        return Outlook("no", f"{change} That leaves little for more samples of the same kind to add.")
    if top1 - before < _NEGLIGIBLE:
        return Outlook("no", f"{change} The curve is flat, so more samples of the same kind are unlikely to help.")
    if top1 - before < standard_error:
        return Outlook("unknown", f"{change} More samples may help, but a gain this small can be chance.")
    return Outlook("yes", f"{change} The curve is still rising, so more samples would probably help.")


def estimate_tiles(findings: Findings) -> list[Markup]:
    if not (estimate := findings.estimate):
        return []
    label = "Estimate for new groups" if estimate["grouped"] else "Estimate"
    interval = f"95% interval {estimate['low']:.1%} to {estimate['high']:.1%}, by cross-validation"
    interval = f"mAP; {interval}" if "map" in estimate else interval
    return [tile(label, f"{estimate.get('top1', estimate.get('map')):.1%}", interval)]


def learning_part(findings: Findings) -> Markup | None:
    if len(findings.learning_curve) < 2:
        return None
    from toolkit.report import plots  # Here, so that a broken matplotlib costs only the charts.

    title = f"Cross-validated {_merit(findings, 'top-1')}"
    chart = plots.curve(title, {"estimate": findings.learning_curve}, percent=True, by="samples")
    return section("Would more samples help?", outlook(findings).reason, tag("div", chart, class_="curves"))


def ingredients_part(findings: Findings) -> Markup | None:
    rows = [
        (
            two_lines(tag("b", each.name), each.looks_at),
            bar(each.share) if each.share else tag("small", "not used"),
            "" if each.merit is None else f"{each.merit:.1%}",
        )
        for each in sorted(findings.ingredients, key=lambda each: -each.share)
    ]
    text = (
        "A descriptor turns a sample into numbers. Cross-validation gave each one its share of the model. "
        f"The last column is the {_merit(findings, 'accuracy')} that it reaches by itself."
    )
    return section("What the model uses", text, table(["Descriptor", "Share", "Alone"], rows, "bars")) if rows else None


def suspects_part(gallery: Gallery, findings: Findings) -> Markup:
    title, names = "Training samples that may be mislabelled", findings.left_out.class_names
    if not findings.suspects:
        return section(title, "Cross-validation gave no reason to doubt a label.")

    def caption(suspect: Suspect) -> Markup:
        label, suggested = gallery.dataset.labels[suspect.sample], names[suspect.suggested]
        if label.ndim:
            return wrong_label(suggested, label[suspect.suggested], suspect.probability)
        return taken_for(names[label], suggested, suspect.probability)

    pictured, others = findings.suspects[:_PICTURED_SUSPECTS], findings.suspects[_PICTURED_SUSPECTS:]
    rows = [[two_lines(caption(suspect), gallery.name(suspect.sample))] for suspect in others]
    text = (
        "A model that had not seen these samples disagreed with their labels. The likeliest errors come first. "
        "Some will only be hard, so look at each one before you change it."
    )
    strips = gallery.strips({suspect.sample: caption(suspect) for suspect in pictured})
    return section(title, text, strips, *([table(["Less likely"], rows, "plain")] if rows else []))


def _merit(findings: Findings, of_one_label: str) -> str:
    return "mAP" if isinstance(findings.left_out, Detections) else of_one_label
