"""PaddleVideo's configs for other jobs than classifying whole clips, refused by name."""

from toolkit.config.node import Config, section_at
from toolkit.errors import ConfigError
from toolkit.registry import BACKBONES, DATASETS, RECOGNIZERS, place

_JOBS = {
    "detection": "FastRCNN TwoStageDetector YOWOLocalizer AVADataset",
    "temporal localization": "BMNLocalizer RecognizerAction",
    "segmentation": "MSTCN ASRF CFBI Manet TransNetV2Partitioner",
    "depth estimation": "DepthEstimator",
    "multimodal": "ActBert",
    "MRI": "RecognizerMRI Recognizer3DMRI RecognizerTransformer_MRI",
}
_JOB_OF = {name: job for job, names in _JOBS.items() for name in names.split()}


def refuse_other_jobs(cfg: Config) -> None:
    for where, key, registry in (
        ("MODEL", "framework", RECOGNIZERS),
        ("MODEL.backbone", "name", BACKBONES),
        ("DATASET.train", "format", DATASETS),
        ("DATASET.test", "format", DATASETS),
    ):
        node = section_at(cfg, *where.split("."))
        name = str(node.get(key))
        if name in _JOB_OF and name not in registry:
            raise ConfigError(
                f"{place(node, key, where)}: {name} is unsupported. This is a {_JOB_OF[name]} config, "
                "and Reelkit classifies videos, images, skeletons and features only."
            )
