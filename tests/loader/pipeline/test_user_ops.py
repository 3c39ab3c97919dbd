import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle
import pytest
from PIL import Image

from toolkit.errors import ConfigError
from toolkit.loader.pipeline.inputs import ClipShape
from toolkit.registry import PIPELINES

from support.pipelines import IMAGENET, frame_numbers, noise, pipeline, ramp, run, sampler

SCALE, CROP = {"Scale": {"short_size": 24}}, {"CenterCrop": {"target_size": 16}}
CTHW = {"Image2Array": {"data_format": "cthw"}}
PACK = [{"Image2Array": {"transpose": False}}, IMAGENET, {"PackOutput": {"alpha": 2}}]
PYAV = {"name": "VideoDecoder", "backend": "pyav"}


@PIPELINES.register()
class Calling:
    def __init__(self, function):
        self.function = function

    def __call__(self, results):
        return self.function(results)


def op(function):
    return {"Calling": {"function": function}}


def on_imgs(function):
    return op(lambda results: {**results, "imgs": function(results["imgs"])})


def kind(imgs):
    if isinstance(imgs, list):
        return [kind(imgs[0]), len(imgs)]
    if isinstance(imgs, Image.Image):
        return "PIL", imgs.size
    return "tensor" if isinstance(imgs, paddle.Tensor) else imgs.dtype.name, tuple(imgs.shape)


@pytest.mark.parametrize(
    ("steps", "before", "after", "expected"),
    [
        ({}, [], [SCALE, CROP, "Image2Array", IMAGENET], [("PIL", (64, 48)), 4]),
        ({}, [SCALE, {"TenCrop": {"target_size": 16}}], [IMAGENET], [("PIL", (16, 16)), 40]),
        ({"sample": sampler(4, valid_mode=True, use_pil=False)}, [], [CROP], [("uint8", (48, 64, 3)), 4]),
        ({}, [CROP, "Image2Array"], [IMAGENET], ("float32", (4, 3, 16, 16))),
        ({}, [CROP, "Image2Array", IMAGENET], [], ("float32", (4, 3, 16, 16))),
        ({}, ["Image2Array", IMAGENET], [SCALE, CROP], ("float32", (4, 3, 48, 64))),
        ({"decode": PYAV}, [], [IMAGENET, CTHW], ("uint8", (4, 48, 64, 3))),
        (
            {"decode": PYAV},
            [IMAGENET, CTHW],
            [{"JitterScale": {"min_size": 24, "max_size": 24}}],
            ("tensor", (3, 4, 48, 64)),
        ),
        ({}, [CROP, *PACK], [], [("float32", (3, 2, 16, 16)), 2]),
    ],
)
def test_an_op_sees_paddlevideos_type_and_built_in_ops_go_on_after_it(steps, before, after, expected):
    seen, steps = [], {"sample": sampler(4, valid_mode=True), **steps}
    watched = pipeline(*before, on_imgs(lambda imgs: seen.append(kind(imgs)) or imgs), *after, **steps)
    plain = pipeline(*before, *after, **steps)
    np.testing.assert_allclose(run(watched, noise()), run(plain, noise()), atol=1.01)
    assert seen == [expected]
    assert (watched.inputs, watched.frames, watched.size) == (plain.inputs, plain.frames, plain.size)


def test_an_op_after_normalising_works_in_normalised_units():
    built = pipeline("Image2Array", IMAGENET, on_imgs(lambda imgs: imgs * 0 + 5), sample=sampler(2))
    np.testing.assert_allclose(built.inputs.item(run(built, noise()))[0], 5, atol=1e-5)


def test_an_op_may_set_the_size_the_length_and_the_axes():
    def shrink(imgs):
        return np.stack([image.resize((10, 6)) for image in imgs[1:]]).transpose(3, 0, 1, 2)

    built = pipeline(on_imgs(shrink), sample=sampler(5))
    assert (built.frames, built.size, built.inputs.axes, built.short_side) == (4, (6, 10), "cthw", None)
    assert built.inputs.item(run(built, noise()))[0].shape == (3, 4, 6, 10)


def test_multigrid_holds_around_an_op():
    built = pipeline(CROP, on_imgs(lambda imgs: imgs), sample=sampler(4))
    assert run(built, noise(), shape=ClipShape(2, 8), exact=False).shape == (1, 2, 8, 8, 3)


def test_ops_share_their_results_within_one_sample():
    seen = []
    first = op(lambda results: {**results, "visits": results.get("visits", 0) + 1})
    built = pipeline(first, "RandomFlip", op(lambda results: seen.append(results) or results), sample=sampler(2))
    for _ in range(2):
        run(built, ramp(), label=3)
    assert [(each["visits"], each["labels"], each["frames_len"]) for each in seen] == [(1, 3, 8)] * 2


def test_an_op_gets_exactly_what_the_op_before_it_returned():
    to_grey = on_imgs(lambda imgs: np.stack([image.convert("L") for image in imgs]))
    built = pipeline(to_grey, on_imgs(lambda imgs: imgs[..., None].repeat(3, axis=3)), CROP, sample=sampler(2))
    assert run(built, noise()).shape == (1, 2, 16, 16, 3)


def test_floats_stay_floats_through_a_colour_op():
    built = pipeline("Image2Array", on_imgs(lambda imgs: imgs), {"RandomGamma": {"p": 1}})
    assert run(built, noise()).dtype == np.float32


def test_an_op_before_the_sampler_may_shorten_the_video():
    trim = {"name": "Calling", "function": lambda results: {**results, "frames_len": 2}}
    assert frame_numbers(run(pipeline(trim=trim, sample=sampler(2)), ramp())) == [[0, 1]]


def test_global_randomness_depends_on_the_sample_alone():
    def speckle(imgs):
        level = random.randrange(256)
        time.sleep(0.001)
        return np.full((1, 1, 1, 3), (level, random.randrange(256), np.random.randint(256)), np.uint8)

    built, source, state = pipeline(on_imgs(speckle)), ramp(), random.getstate()
    alone = [run(built, source, seed).tobytes() for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: run(built, source, seed).tobytes(), range(16))) == alone
    assert len(set(alone)) == 16
    assert random.getstate() == state


@pytest.mark.parametrize(
    "choose",
    [
        lambda results: {"frame_inds": [results["frames_len"] - 1, 0, 2]},
        lambda results: {"imgs": [Image.fromarray(each) for each in results["frames"].get_batch([7, 0, 2]).asnumpy()]},
        lambda results: {"imgs": [np.array(results["frames"])[index] for index in (-1, 0, 2)]},
    ],
)
def test_a_users_sampler_chooses_the_frames(choose):
    built = pipeline(CROP, sample={"name": "Calling", "function": lambda results: {**results, **choose(results)}})
    assert frame_numbers(run(built, ramp())) == [[7, 0, 2]]
    assert (built.frames, built.size) == (3, (16, 16))
    assert run(built, ramp(), shape=ClipShape(1, 8)).shape == (1, 1, 8, 8, 3)


def test_a_users_decoder_may_replace_the_frames():
    decode = {"name": "Calling", "function": lambda results: {**results, "frames": results["frames"][::-2]}}
    assert frame_numbers(run(pipeline(decode=decode, sample=sampler(4)), ramp())) == [[7, 5, 3, 1]]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([op(lambda results: 1 / 0)], "ZeroDivisionError"),
        ([op(lambda results: None)], "must return its results dict"),
        ([op(lambda results: {**results, "labels": 1})], "cannot change"),
        ([on_imgs(lambda imgs: [imgs[0], imgs[1].resize((2, 2))])], "frames of one size"),
        ([on_imgs(lambda imgs: np.zeros((2, 4, 4)))], "must hold RGB frames"),
        ([*PACK, on_imgs(lambda imgs: [imgs[0] + 1, imgs[1]])], "before PackOutput"),
    ],
)
def test_a_fault_in_an_op_names_the_op_and_the_sample(chain, message):
    built = pipeline(*chain, sample=sampler(2))
    with pytest.raises(ConfigError, match=f"<array>: PIPELINE.train, Calling: .*{message}"):
        run(built, ramp(), label=0)


def test_the_examples_of_the_manual_run():
    page = (Path(__file__).parents[3] / "docs/pipeline.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {"__name__": "my_ops"})
    built = pipeline({"RandomGrey": {"p": 1}}, sample={"name": "LastFrames", "count": 3})
    assert frame_numbers(run(pipeline(sample={"name": "LastFrames", "count": 3}), ramp())) == [[5, 6, 7]]
    assert np.ptp(run(built, noise()), axis=-1).max() == 0
