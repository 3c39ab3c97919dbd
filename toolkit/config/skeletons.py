"""The joints of the skeletons that configs name, and what a skeleton or feature model implies for its data."""

from typing import NamedTuple

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, section_at
from toolkit.registry import BACKBONES, RECOGNIZERS


class Layout(NamedTuple):
    """`parents` has each joint's neighbour on the way to the centre, which is its own parent. `links` close loops."""

    parents: tuple[int, ...]
    links: tuple[tuple[int, int], ...] = ()


NTU = Layout((1, 20, 20, 2, 20, 4, 5, 6, 20, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18, 20, 22, 7, 24, 11))
LAYOUTS = {
    "ntu-rgb+d": NTU,
    "fsd10": Layout((1, 8, 1, 2, 3, 1, 5, 6, 8, 8, 9, 10, 8, 12, 13, 0, 0, 15, 16, 14, 19, 14, 11, 22, 11)),
    "coco_keypoint": Layout((1, 3, 4, 5, 6, 11, 12, 5, 6, 7, 8, 11, 11, 11, 12, 13, 14), links=((0, 2),)),
}
_GRAPH_NETWORKS = ("STGCN", "AGCN", "AGCN2s", "CTRGCN")


def state_what_the_model_takes(cfg: Config) -> None:
    """PaddleVideo's configs say it only in MODEL, where a pipeline, and so an export or --check, cannot see it."""
    if section_at(cfg, "MODEL").get("framework") == "Recognizer1D" and RECOGNIZERS.is_built_in("Recognizer1D"):
        section_at(cfg, "DATASET").setdefault("multi_label", True)
        widths = section_at(cfg, "MODEL", "head").get("feature_dims")
        _state(cfg, "FeatureDecoder", {"feature_dims": widths} if widths else {})
    backbone = section_at(cfg, "MODEL", "backbone")
    if backbone.get("name") in _GRAPH_NETWORKS and BACKBONES.is_built_in(backbone.name):
        given = BACKBONES.parameters(backbone.name).defaults | backbone
        layout = LAYOUTS.get(str(given.get("layout")), NTU)
        facts = {"joints": given.get("vertex_nums", len(layout.parents)), "channels": given["in_channels"]}
        _state(cfg, "SkeletonDecoder", facts | ({"people": given["num_person"]} if "num_person" in given else {}))


def _state(cfg: Config, decoder: str, facts: dict[str, object]) -> None:
    for stages in filter(None, (section_at(cfg, "PIPELINE", split) for split in SPLITS)):
        stages.decode = stages.get("decode") or {}
        if (step := section_at(stages, "decode")).setdefault("name", decoder) == decoder:
            step.update(facts)
