import pickle

import numpy as np
import pytest
import yaml

from toolkit.errors import ConfigError, DataError
from toolkit.loader.pipeline.build import build_pipeline
from toolkit.loader.pipeline.inputs import ClipShape

from support.pipelines import pipeline, ramp, run, sampler

SCALE = {"Scale": {"short_size": 40, "fixed_ratio": False}}
CHAINS = [
    [SCALE, {"CenterCrop": {"target_size": 32}}],
    [{"MultiScaleCrop": {"target_size": 32}}, "RandomFlip", {"RandomErasing": {"p": 1}}],
    [SCALE, {"MultiScaleCrop": {"target_size": 40, "fix_crop": False}}, {"RandomCrop": {"target_size": 32}}],
    [{"JitterScale": {"min_size": 32, "max_size": 44}}, {"MultiCrop": {"target_size": 32}}],
    ["RandomResizedCrop", {"Scale": {"short_size": 32, "fixed_ratio": False, "keep_ratio": False}}],
    [{"RandomResizedCrop": {"target_size": 32}}, "RandAugment"],
]


def views(built, source, seeds=range(60), shape=None):
    return [built.plan(source, np.random.default_rng(seed), shape)[0] for seed in seeds]


@pytest.mark.parametrize(
    ("arguments", "source", "expected"),
    [
        ({}, (100, 50), (40, 30)),
        ({}, (50, 100), (30, 40)),
        ({}, (100, 30), (100, 30)),
        ({"fixed_ratio": False}, (103, 50), (61, 30)),
        ({"fixed_ratio": False, "do_round": True}, (103, 50), (62, 30)),
        ({"keep_ratio": True}, (50, 100), (30, 60)),
        ({"fixed_ratio": False, "keep_ratio": False}, (100, 30), (30, 30)),
    ],
)
def test_scale_keeps_paddlevideos_sizes(arguments, source, expected):
    pixels = run(pipeline({"Scale": {"short_size": 30, **arguments}}), ramp(1, *source))
    assert (pixels.shape[3], pixels.shape[2]) == expected


@pytest.mark.parametrize(
    ("op", "source", "corners"),
    [
        ({"CenterCrop": {"target_size": 8}}, (15, 13), [(4, 2)]),
        ({"CenterCrop": {"target_size": 8, "do_round": False}}, (15, 13), [(3, 2)]),
        ({"UniformCrop": {"target_size": 8}}, (15, 8), [(0, 0), (6, 0), (3, 0)]),
        ({"UniformCrop": {"target_size": 8}}, (8, 15), [(0, 0), (0, 6), (0, 3)]),
        ({"MultiCenterCrop": {"target_size": 8}}, (15, 10), [(3, 1), (0, 1), (7, 1)]),
        ({"GroupFullResSample": {"crop_size": 8}}, (18, 13), [(0, 2), (8, 2), (4, 2)]),
        ({"MultiCrop": {"target_size": 8, "test_mode": True}}, (15, 8), [(4, 0)]),
        (
            {"TenCrop": {"target_size": 8}},
            (18, 13),
            [(0, 0), (7, 0), (8, 0), (15, 0), (0, 4), (7, 4), (8, 4), (15, 4), (4, 2), (11, 2)],
        ),
    ],
)
def test_fixed_crops_lie_where_paddlevideos_do(op, source, corners):
    assert [tuple(view[0, 0, 0, :2]) for view in run(pipeline(op), ramp(1, *source))] == corners


def test_a_random_crop_reaches_every_place_and_may_fill_the_frame():
    boxes = {view.box[:2] for view in views(pipeline({"RandomCrop": {"target_size": 8}}), ramp(1, 10, 8))}
    assert boxes == {(0, 0), (1, 0), (2, 0)}


def test_multi_scale_crop_pairs_neighbouring_scales():
    built = pipeline({"MultiScaleCrop": {"target_size": 76, "scales": [1, 0.75, 0.5]}})
    sizes = {view.box[2:] for view in views(built, ramp(1, 120, 100))}
    assert sizes == {(100, 100), (100, 76), (76, 100), (76, 76), (76, 50), (50, 76), (50, 50)}


def test_random_resized_crop_keeps_to_its_ranges():
    built = pipeline({"RandomResizedCrop": {"area_range": [0.2, 0.4], "aspect_ratio_range": [1, 2]}})
    boxes = [view.box for view in views(built, ramp(1, 200, 200))]
    assert all(0.19 < box.width * box.height / 200**2 < 0.41 and 0.98 < box.width / box.height < 2.03 for box in boxes)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("source", [(64, 48), (31, 90), (3, 2)])
def test_every_chain_gives_its_size_and_multigrids(chain, source):
    built = pickle.loads(pickle.dumps(pipeline(*chain, sample=sampler(4))))
    assert (built.frames, built.size) == (4, (32, 32))
    for seed in range(4):
        assert run(built, ramp(6, *source), seed, exact=seed % 2).shape == (1, 4, 32, 32, 3)
        assert run(built, ramp(6, *source), seed, exact=seed % 2, shape=ClipShape(2, 23)).shape == (1, 2, 23, 23, 3)


def test_multigrid_keeps_the_field_of_view_and_the_jitter_follows_the_crop():
    source, half = ramp(1, 64, 48), ClipShape(1, 16)
    centred, jittered = pipeline(*CHAINS[0]), pipeline(*CHAINS[3])
    assert views(centred, source, [0], half)[0].box == pytest.approx(views(centred, source, [0])[0].box)
    short_sides = [48 * 16 / view.box.height for view in views(jittered, source, range(200), half)]
    assert (min(short_sides), max(short_sides)) == pytest.approx((16, 44), abs=1)


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        (CHAINS[0], 40),
        (CHAINS[1], 49),
        (CHAINS[3], 44),
        (CHAINS[4], 131),
        ([{"CenterCrop": {"target_size": 8}}, SCALE], None),
    ],
)
def test_short_side_is_the_most_detail_that_a_chain_can_use(chain, expected):
    assert pipeline(*chain).short_side == expected


def test_a_size_that_follows_the_source_is_none():
    assert pipeline(SCALE).size is None
    assert pipeline(SCALE).describe() == [
        "Scale(short_size=40, fixed_ratio=False)",
        "-> 1 frame of a size that follows the source's, as tchw",
    ]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([SCALE, {"CenterCrop": {"target_size": 41}}], "CenterCrop: cannot cut 41 x 41 .* 40 on their short side"),
        ([{"JitterScale": {"min_size": 8, "max_size": 40}}, {"RandomCrop": {"target_size": 9}}], "cannot cut 9 x 9"),
        ([{"MultiScaleCrop": {"target_size": 8}}, {"TenCrop": {"target_size": 9}}], "leave at 8 x 8"),
        ([{"JitterScale": {"min_size": 9, "max_size": 8}}], "put the smaller first"),
        ([{"Scale": {"short_size": 8, "fixed_ratio": True, "keep_ratio": True}}], "set only one"),
        ([{"Scale": {"short_size": 0}}], r"transform.0.short_size is 0"),
        ([{"Scale": None, "short_size": 8}], "indented under"),
        ([{"Mixup": None}], "move it to the MIX section"),
    ],
)
def test_a_chain_that_cannot_work_is_refused_before_any_sample(chain, message):
    with pytest.raises(ConfigError, match=message):
        pipeline(*chain)


def test_a_frame_too_small_for_its_crop_names_the_sample_and_the_op():
    with pytest.raises(DataError, match=r"<array>: PIPELINE.train, RandomCrop: cannot cut 50 x 50 .* 64 x 48"):
        run(pipeline({"RandomCrop": {"target_size": 50}}), ramp())


def test_every_paddlevideo_training_pipeline_runs(shared):
    configs = [yaml.safe_load(file.read_text()) for file in (shared / "paddlevideo/configs").glob("*.yaml")]
    distinct = {str(section): section for cfg in configs if (section := cfg["PIPELINE"].get("train"))}
    assert len(distinct) > 10
    for section in distinct.values():
        built = build_pipeline(section)
        assert run(built, ramp(3), exact=False).shape == (1, built.frames, *built.size, 3)
