import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ConfigError, WeightsError, build_model, load_weights
from toolkit.modeling.backbones.swin_windows import Windows, offset_rows
from toolkit.modeling.weights.load import state_arrays

from support.overfit import assert_overfits

SMALL = {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "patch_size": [2, 4, 4], "window_size": [2, 4, 4]}


def config(**arguments):
    backbone = {"name": "SwinTransformer3D", "patch_norm": True, "drop_path_rate": 0, **SMALL, **arguments}
    head = {"name": "I3DHead", "num_classes": 3, "in_channels": 16, "drop_ratio": 0}
    return {"framework": "RecognizerTransformer", "backbone": backbone, "head": head}


def gradients(**arguments):
    paddle.seed(0)
    model = build_model(config(**arguments))
    model([paddle.randn([2, 3, 8, 32, 32]), paddle.to_tensor([[0], [1]])], mode="train")["loss"].backward()
    return {name: value.grad.numpy() for name, value in model.named_parameters() if value.grad is not None}


def save_image_swin(path, window=4, **arguments):
    """An image Swin is a Video Swin of one frame, less the time axis of its patches."""
    model = build_model(config(patch_size=[1, 4, 4], window_size=[1, window, window], **arguments))
    for value in model.parameters():
        value.set_value(paddle.randn(value.shape) / 2)
    arrays = state_arrays(model.backbone)
    arrays["patch_embed.proj.weight"] = arrays["patch_embed.proj.weight"][:, :, 0]
    arrays |= {"head.weight": np.ones((16, 10), "float32"), "layers.0.blocks.1.attn_mask": np.ones((4, 16, 16))}
    paddle.save(arrays, str(path))
    return model


def test_overfits():
    assert_overfits(config(), (3, 4, 32, 32), lr=3e-3, steps=80)


def triples(most):
    return st.tuples(*[st.integers(1, most)] * 3)


@given(grid=triples(7), window=triples(4), shifted=st.booleans())
def test_windows_join_again_and_tokens_attend_only_to_true_neighbours(grid, window, shifted):
    windows = Windows(grid, window, shifted=shifted)
    places = np.moveaxis(np.indices(grid), 0, -1)[None].astype("float32") + 1
    parts = windows.split(paddle.to_tensor(places))
    np.testing.assert_array_equal(windows.join(parts).numpy(), places)

    parts = parts.numpy()
    cells = (parts - 1 - windows.shift) // windows.sides
    together = (cells[:, :, None] == cells[:, None]).all(-1)
    allowed = np.ones_like(together) if windows.mask is None else windows.mask.numpy()[:, 0] == 0
    real = parts.all(-1)
    pairs = real[:, :, None] & real[:, None]
    np.testing.assert_array_equal(allowed[pairs], together[pairs])


def test_each_offset_has_its_own_row():
    places = np.indices((2, 3, 4)).reshape(3, -1).T
    t, h, w = np.moveaxis(places[:, None] - places + (1, 2, 3), -1, 0)
    np.testing.assert_array_equal(offset_rows((2, 3, 4), 24).numpy(), (t * 5 + h) * 7 + w)


def test_takes_sizes_that_fit_neither_patch_nor_window():
    assert build_model(config()).backbone(paddle.randn([2, 3, 5, 37, 18])).shape == [2, 16, 3, 5, 3]


def test_an_inflated_image_swin_sees_a_still_clip_as_it_saw_the_image(tmp_path):
    image_model = save_image_swin(path := tmp_path / "image.pdparams")
    video_model = build_model(config(pretrained=str(path)))
    image = paddle.randn([1, 3, 1, 32, 32])
    features = video_model.backbone(image.tile([1, 1, 8, 1, 1])).numpy()
    np.testing.assert_allclose(features, image_model.backbone(image).numpy().repeat(4, axis=2), atol=1e-3)


def test_a_table_for_another_window_is_resized_bicubically(tmp_path):
    name = "layers.1.blocks.0.attn.relative_position_bias_table"
    table = save_image_swin(path := tmp_path / "image.pdparams", window=3).backbone.state_dict()[name]
    planes = paddle.nn.functional.interpolate(table.T.reshape([1, 2, 5, 5]), (7, 7), mode="bicubic")
    inflated = state_arrays(build_model(config(pretrained=str(path))).backbone)[name]
    np.testing.assert_allclose(inflated, np.tile(planes.reshape([2, 49]).T.numpy(), (3, 1)), atol=1e-4)


def test_an_image_swin_with_other_heads_is_refused(tmp_path):
    save_image_swin(path := tmp_path / "image.pdparams", num_heads=[2, 2])
    with pytest.raises(WeightsError, match="relative_position_bias_table"):
        build_model(config(pretrained=str(path)))


def test_a_checkpoint_with_index_buffers_loads_whole_or_as_pretrained(tmp_path):
    arrays = state_arrays(build_model(config()))
    index = {"backbone.layers.0.blocks.0.attn.relative_position_index": np.zeros((32, 32), "int64")}
    paddle.save(arrays | index, path := str(tmp_path / "video.pdparams"))
    load_weights(whole := build_model(config()), path)
    for model in (whole, build_model(config(pretrained=path))):
        for name, array in state_arrays(model.backbone).items():
            np.testing.assert_array_equal(array, arrays[f"backbone.{name}"])


def test_frozen_stages_get_no_gradient():
    trained = {".".join(name.split(".")[1:3]) for name in gradients(frozen_stages=1)}
    assert trained == {"layers.1", "norm.weight", "norm.bias", "fc.weight", "fc.bias"}


def test_use_checkpoint_changes_no_gradient():
    plain, recomputed = (gradients(use_checkpoint=flag, drop_path_rate=0.5, drop_rate=0.1) for flag in (False, True))
    assert plain.keys() == recomputed.keys()
    for name in plain:
        np.testing.assert_allclose(recomputed[name], plain[name], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"depths": [2]}, "each stage"), ({"num_heads": [1, 3]}, "num_heads.1"), ({"frozen_stages": 3}, "frozen_stages")],
)
def test_stages_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        build_model(config(**arguments))
