"""Takes a run's `Provenance` from its data, and from the models that it starts from."""

import os
from collections.abc import Iterator

import numpy as np
import paddle

from toolkit.config.node import Config, with_values
from toolkit.loader.sources.fingerprints import concealed, fingerprints
from toolkit.loader.sources.samples import Samples
from toolkit.runs.description import Description, Location
from toolkit.runs.provenance import MOST_FINGERPRINTS, Provenance
from toolkit.runtime import ranks
from toolkit.target import class_counts


def provenance_of(cfg: Config, train: Samples, weights: Location | None = None) -> Provenance:
    """Every rank calls it. `weights` are those that the run starts from."""
    rows, timelines, groups = np.unique(train.rows), train.timelines(), train.groups
    if train.recordings:
        used = np.unique(train.timeline_ids if train.timeline_ids is not None else [])
        rows, timelines = train.recordings.rows[used], [train.recordings.timelines[place] for place in used]
    share = slice(ranks.rank(), None, ranks.world_size()) if ranks.in_group() else slice(None)
    found = {
        each for part in ranks.gather(fingerprints(train.reader, rows[:MOST_FINGERPRINTS][share])) for each in part
    }
    provenance = Provenance(
        paddle_version=paddle.__version__,
        samples=len(train),
        per_class=class_counts(train.labels).tolist(),
        groups=None if groups is None else len(set(groups.tolist())),
        recordings=len(timelines) if timelines else None,
        seconds=round(sum(timeline.seconds for timeline in timelines), 3) if timelines else None,
        fingerprints="".join(sorted(found)),
        complete=len(rows) <= MOST_FINGERPRINTS and any(found),
        held_out=concealed(train.reader, cfg.DATASET.get("held_out") or []),
    )
    for earlier in map(Description.of_weights, _starting_points(cfg, weights)):
        if earlier.config:  # Else it is from another program.
            provenance = provenance.after(earlier.provenance or Provenance(complete=False))
    return provenance


def _starting_points(cfg: Config, weights: Location | None) -> Iterator[Location]:
    named: list[object] = []
    with_values(cfg.MODEL, "pretrained", named.append)
    yield from [weights] if weights else {name for name in named if isinstance(name, str) and os.path.exists(name)}
