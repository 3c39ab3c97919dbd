"""What the terminal says of events that were compared with labelled ranges."""

from collections.abc import Mapping
from typing import Any


def event_lines(figures: Mapping[str, Any], title: str) -> list[str]:
    events = figures["events"]
    lines = [f"{title} ({events['recordings']} recording(s), {events['hours']:.3g} hours):"]
    if used := sorted({row["threshold"] for row in events["per_class"].values()} - {None}):
        lines.append(f"  threshold {used[0]:.4g}" + f" to {used[-1]:.4g}, by class" * (len(used) > 1))
    if events["ranges"]:
        lines += [
            f"  time_accuracy {figures['time_accuracy']:.4f} (the share of the labelled time that is right)",
            f"  event_f1 {figures['event_f1']:.4f} (at an overlap of {events['overlap']}, "
            f"{events['matched']} of {events['events']} events match one of {events['ranges']} ranges)",
            f"  recall {events['recall']:.1%} ({events['caught']} of {events['ranges']} ranges raised an alarm)",
        ]
    if events["hours"]:
        lines.append(f"  false alarms {figures['false_alarms_per_hour']:.1f} an hour ({events['false_alarms']} in all)")
    if events["caught"]:
        lines.append(f"  alarm delay {figures['alarm_delay']:.1f} s (median; at most {events['longest_delay']:.1f})")
    return lines
