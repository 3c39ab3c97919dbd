"""Each class as a yes-or-no question: precision against recall, and what its threshold makes of that."""

import numpy as np

from toolkit.metrics.detections import Detections
from toolkit.report.confusion import class_label
from toolkit.report.page import Markup, bar, counted, section, table, tag, two_lines

_MOST_CURVES = 60
_MOST_POINTS = 200


def thresholds_part(found: Detections, basis: str) -> Markup | None:
    if not (decided := found.at_thresholds()):
        return None
    ids = {name: id for id, name in enumerate(found.class_names)}
    rows = [
        (
            two_lines(class_label(found.class_names, ids[name]), f"from {row['threshold']:.3g}"),
            bar(row["recall"]) if row["samples"] else tag("small", "not scored"),
            two_lines(bar(row["false_alarms"]), f"precision {row['precision']:.1%}"),
            f"{row['samples']:,}",
        )
        for name, row in sorted(decided.items(), key=lambda entry: (not entry[1]["samples"], entry[1]["recall"]))
    ]
    text = (
        f"{basis}, weakest first. A class is reported from the probability under its name. Recall is the share of its "
        "samples that reach that, and false alarms are the share of the other samples that do."
    )
    return section("Thresholds", text, table(["Class", "Recall", "False alarms", "Samples"], rows, "bars"))


def precision_recall_part(found: Detections, basis: str) -> Markup | None:
    if not (weakest := sorted(found.areas, key=lambda id: found.areas[id]["average_precision"])):
        return None
    decided = found.at_thresholds()
    text = (
        f"{basis}, weakest first. A lower threshold finds more of a class (recall, to the right), but fewer of its "
        "answers are right (precision, upwards). Both run from 0 to 100%. The dashed line is chance."
    )
    if decided:
        text += " The dot is the class's threshold."
    if len(weakest) > _MOST_CURVES:
        text += f" These are {_MOST_CURVES} of {counted(len(weakest), 'class')}."
    figures = [_figure(found, id, decided.get(found.class_names[id])) for id in weakest[:_MOST_CURVES]]
    return section("Precision against recall", text, tag("div", *figures, class_="trade-offs"))


def _figure(found: Detections, id: int, decided: dict[str, float] | None) -> Markup:
    ranking, areas, chance = found.ranking(id), found.areas[id], 100 * (1 - found.positives[id] / len(found))
    rises = np.flatnonzero(np.diff(ranking.hits, prepend=0))
    shown = rises[np.unique(np.linspace(0, len(rises) - 1, _MOST_POINTS).round().astype(int))]
    steps = [f"V{100 * (1 - ranking.precision[at]):.1f}H{100 * ranking.recall[at]:.1f}" for at in shown]
    outline = f"M0 {100 * (1 - ranking.precision[shown[0]]):.1f}{''.join(steps)}"
    marks = [
        tag("rect", width=100, height=100),
        tag("path", d=f"{outline}V100H0Z", class_="area"),
        tag("path", d=f"M0 {chance:.1f}H100", class_="chance"),
        tag("path", d=outline, class_="line"),
        tag("text", "recall", x=50, y=110),
        tag("text", "precision", transform="translate(-5 50) rotate(-90)"),
    ]
    if decided and decided["recall"]:
        marks.append(
            tag("circle", cx=f"{100 * decided['recall']:.1f}", cy=f"{100 * (1 - decided['precision']):.1f}", r=3)
        )
    summary = f"Average precision {areas['average_precision']:.1%}, ROC area {areas['roc_auc']:.3f}"
    chart = tag("svg", *marks, viewBox="-13 -4 117 117", role="img", **{"aria-label": summary})
    return tag("figure", chart, tag("figcaption", tag("b", found.class_names[id]), tag("small", summary)))
