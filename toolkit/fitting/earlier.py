"""The model that an update goes on from: its description, its kept descriptors and its networks."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from toolkit.errors import ConfigError, WeightsError
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, build_descriptors
from toolkit.fitting.kept import Contents, damaged, model_digest, read_contents, read_shelf
from toolkit.fitting.shelf import Column, Shelf
from toolkit.modeling.weights.files import read_arrays
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import is_export
from toolkit.runs.folder import KEPT

if TYPE_CHECKING:
    from paddle import nn

_FIT_ANEW = "put the old and the new samples together, and run --data without -w"
_MOST_RECORDED_SECONDS = 1e7


class Earlier:
    def __init__(self, weights: Location) -> None:
        if is_export(weights):
            raise WeightsError(
                f"{weights} is an export, which keeps no descriptors of its samples and so cannot be updated. "
                "Give -w the run folder that it was exported from."
            )
        self.weights = locate(weights).absolute()
        self.description = Description.of_weights(self.weights)
        config, self._kept = self.description.config, self.weights.with_name(KEPT)
        if (config.get("MODEL") or {}).get("framework") != "RecognizerKernels" or not config.get("LINEAR_FIT"):
            raise WeightsError(
                f"{weights} keeps no descriptors of its samples, so it cannot be updated. Only a no-config fit of this "
                f"version keeps them. Either {_FIT_ANEW}, or train it further on the new samples alone: -c its "
                "config.yaml -o LINEAR_FIT=null -w FILE --data DIR."
            )
        if not self._kept.is_file():
            raise WeightsError(
                f"{weights} cannot be updated without the descriptors of its samples, and there is no {KEPT} beside "
                f"it. Copy that file from its run folder, or {_FIT_ANEW}."
            )
        self.contents = read_contents(self._kept)
        self._check(self.contents)
        self.pattern: str | None = self.contents.pattern or config.get("DATASET", {}).get("group")

    def shelf(self, descriptors: Sequence[Descriptor]) -> Shelf:
        """It must have these."""
        from toolkit.modeling.weights.pretrained import under

        if model_digest(under("head.", self._arrays)) != self.contents.model:
            raise WeightsError(
                f"{self._kept} belongs to another model than {self.weights.name}. Put the {KEPT} of that model's own "
                f"run beside it, or {_FIT_ANEW}."
            )
        shelf = read_shelf(self._kept, self.contents)
        for each in descriptors:
            if Column(str(each)) not in shelf.columns:
                raise ConfigError(f"{each} was not kept of the old samples, so an update cannot use it. Leave it out.")
            for entries in shelf.only([each]).values():
                if next(iter(entries.values())).values.shape[1] != each.base.width:
                    raise damaged(self._kept, f"{each} has another length")
        return shelf

    def network(self, descriptor: NetworkDescriptor) -> "nn.Layer":
        """From the weights, so that new samples are seen just as the old ones were, and nothing is downloaded."""
        from toolkit.fitting.frozen import frozen_network
        from toolkit.fitting.recognizer import moment_networks_of
        from toolkit.modeling.weights.pretrained import under
        from toolkit.modeling.weights.state import assign

        own = build_descriptors(self.description.config.MODEL.backbone.descriptors, "MODEL.backbone.descriptors")
        lists: dict[str, Sequence[Descriptor]] = {"networks": own, "moment_networks": moment_networks_of(own)}
        prefixes = {str(each): f"backbone.{name}.{at}." for name in lists for at, each in enumerate(lists[name])}
        network, arrays = frozen_network(descriptor), under(prefixes.get(str(descriptor), "none."), self._arrays)
        title = f"{self.weights} lacks the network of {descriptor}"
        assign(network, arrays, title=title, remedy="Copy it again.", optional=lambda _: False)
        return network

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in read_arrays(self.weights).items() if ".kernels." not in name}

    def _check(self, contents: Contents) -> None:
        target, samples, recordings = self.description.target, contents.samples, contents.recordings
        ids = [label for each in samples for label in each.labels]
        ids += [label for each in recordings.values() for *_, label in each.spans]
        if max(ids, default=0) >= len(target.names or ()) or not (
            target.multi_label or all(len(each.labels) == 1 for each in samples)
        ):
            raise WeightsError(f"{self._kept} belongs to a model of other classes than {self.weights.name}.")
        timed = all(each.range and each.digest in recordings for each in samples)
        try:
            re.compile(contents.pattern or "")
        except re.error as error:
            raise damaged(self._kept, "its group pattern is no regular expression") from error
        if recordings and not timed:
            raise damaged(self._kept, "a part is missing")
        if sum(each.seconds for each in recordings.values()) > _MOST_RECORDED_SECONDS:
            raise damaged(self._kept, "its recordings are longer than any that a fit keeps")
