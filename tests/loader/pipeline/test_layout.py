import json

import numpy as np
import paddle
import pytest

from support.pipelines import IMAGENET, pipeline

PIXELS = np.random.default_rng(0).integers(256, size=(2, 8, 5, 6, 3), dtype=np.uint8)
EXPECTED = (PIXELS / 255 - IMAGENET["Normalization"]["mean"]) / IMAGENET["Normalization"]["std"]
IN_PIXEL_UNITS = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375], "inplace": True}
SLOWFAST = [{"Image2Array": {"transpose": False}}, IMAGENET, {"PackOutput": {"alpha": 4}}]


@pytest.mark.parametrize(
    ("chain", "order"),
    [
        (["Image2Array", IMAGENET], (0, 3, 1, 2)),
        ([IMAGENET], (0, 3, 1, 2)),
        ([{"Image2Array": {"transpose": False}}, IMAGENET], (0, 1, 2, 3)),
        ([{"Normalization": IN_PIXEL_UNITS}, {"Image2Array": {"data_format": "cthw"}}], (3, 0, 1, 2)),
    ],
)
def test_an_item_has_its_views_end_to_end(chain, order):
    (item,) = pipeline(*chain).layout.item(PIXELS)
    assert item.dtype == np.float32
    np.testing.assert_allclose(item, np.concatenate(EXPECTED).transpose(order), atol=1e-5)


def test_slowfast_items_have_two_pathways_and_a_leading_axis_for_several_views():
    layout = pipeline(*SLOWFAST).layout
    slow, fast = layout.item(PIXELS)
    np.testing.assert_allclose(fast, EXPECTED.transpose(0, 4, 1, 2, 3), atol=1e-5)
    assert (slow == fast[:, :, [0, 7]]).all()
    assert [pathway.shape for pathway in layout.item(PIXELS[:1])] == [(3, 2, 5, 6), (3, 8, 5, 6)]


@pytest.mark.parametrize("chain", [["Image2Array", IMAGENET], [{"Image2Array": {"transpose": False}}], SLOWFAST])
def test_the_device_and_a_traced_graph_normalise_as_numpy_does(chain):
    layout = pipeline(*chain).layout
    assert json.loads(json.dumps(layout.to_dict())) == layout.to_dict()

    def inputs(pixels):
        return layout.tensors(pixels)

    spec = paddle.static.InputSpec([None, *PIXELS.shape[1:]], "uint8")
    traced = paddle.jit.to_static(inputs, input_spec=[spec], full_graph=True)
    for make in (layout.tensors, traced):
        for tensor, array in zip(make(paddle.to_tensor(PIXELS)), layout.arrays(PIXELS), strict=True):
            np.testing.assert_allclose(tensor.numpy(), array, atol=1e-5)
