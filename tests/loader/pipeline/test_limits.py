import pytest

from toolkit import ConfigError
from toolkit.loader.pipeline.build import evaluation_views

from support.pipelines import pipeline, sampler


@pytest.mark.parametrize(
    ("op", "key", "others"),
    [
        *[(op, "target_size", {}) for op in ("CenterCrop", "RandomCrop", "RandomResizedCrop", "MultiScaleCrop")],
        *[(op, "target_size", {}) for op in ("TenCrop", "UniformCrop", "MultiCenterCrop", "MultiCrop")],
        ("GroupFullResSample", "crop_size", {}),
        ("Scale", "short_size", {}),
        ("JitterScale", "max_size", {"min_size": 256}),
        ("Sampler", "num_seg", {}),
        ("Sampler", "seg_len", {"num_seg": 1}),
        ("DecodeSampler", "num_frames", {"sampling_rate": 2}),
        ("RandAugment", "num_layers", {}),
    ],
)
def test_an_absurd_number_is_refused_by_its_key(op, key, others):
    with pytest.raises(ConfigError, match=rf"PIPELINE\.train\.transform\.0.*{key}.*224224"):
        pipeline({op: {key: 224224, **others}})


def test_numbers_that_are_absurd_only_together():
    with pytest.raises(ConfigError, match=r"PIPELINE\.train\.sample.*num_seg x seg_len is 10000"):
        pipeline(sample=sampler(100, seg_len=100))
    with pytest.raises(ConfigError, match=r"PIPELINE\.train: 64 frames of 4096 x 4096 are over the limit"):
        pipeline({"Scale": {"short_size": 4096}}, sample=sampler(64))
    with pytest.raises(ConfigError, match="num_ensemble_views"):
        evaluation_views({"num_ensemble_views": 10**9})
