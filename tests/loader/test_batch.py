from dataclasses import replace

import numpy as np
import pytest

from toolkit import ConfigError, build_dataloader
from toolkit.loader.mix import Cutmix, VideoMix

from support.data_sets import noise_clips, stages


def first_batch(dataset, size=4, epoch=0, **options):
    return next(build_dataloader(dataset, size, **options).epoch(epoch))


@pytest.mark.parametrize("crop", ["CenterCrop", "TenCrop"])
def test_to_model_gives_the_datasets_items(crop):
    dataset = noise_clips(4, stages({crop: {"target_size": 16}}, valid_mode=True), test_mode=True)
    inputs, labels = (tensor.numpy() for tensor in first_batch(dataset).to_model())
    items, item_labels = map(np.stack, zip(*dataset, strict=True))
    np.testing.assert_allclose(inputs, items, atol=1e-6)
    assert labels.dtype == np.int64
    assert labels.tolist() == item_labels.tolist() == [[0], [1], [2], [0]]


def test_view_chunks_cover_each_view_once():
    batch = first_batch(noise_clips(2, stages({"TenCrop": {"target_size": 16}})))
    chunks = list(batch.view_chunks(8))
    assert [len(rows) for _, rows in chunks] == [8, 8, 4]
    assert np.concatenate([rows for _, rows in chunks]).tolist() == [0] * 10 + [1] * 10
    views = np.concatenate([inputs[0].numpy() for inputs, _ in chunks])
    np.testing.assert_allclose(views, batch.inputs.arrays(np.concatenate(batch.pixels))[0], atol=1e-6)


def test_mixup_blends_pixels_and_labels_alike():
    batch = first_batch(noise_clips(), mix={"name": "Mixup", "alpha": 5})
    mixed, label_a, label_b, lam = (tensor.numpy() for tensor in batch.to_model())
    plain, partners = replace(batch, blend=None).to_model()[0].numpy(), batch.blend.partners
    assert 0.05 < lam[0, 0] < 0.95
    np.testing.assert_allclose(mixed, lam[0, 0] * plain + (1 - lam[0, 0]) * plain[partners], atol=1e-5)
    assert label_b.tolist() == label_a[partners].tolist()


def test_cutmix_takes_one_patch_from_every_frame_and_weighs_by_its_area():
    batch = first_batch(noise_clips(), 2)
    batch.pixels[0], batch.pixels[1] = 0, 255
    for seed in range(10):
        batch.blend = replace(Cutmix(1.0).draw(np.random.default_rng(seed), 2, 16, 16), partners=np.array([1, 0]))
        mixed, _, _, lam = (tensor.numpy() for tensor in batch.to_model())
        own = mixed[0] < 0
        assert (own == own[0, 0]).all()
        assert own.mean() == pytest.approx(lam[0, 0])


def test_videomix_picks_cutmix_at_its_probability():
    rng = np.random.default_rng(0)
    assert 60 < sum(VideoMix(0.25).draw(rng, 2, 8, 8).patch is not None for _ in range(400)) < 140


def test_mixing_is_drawn_from_seed_epoch_and_step():
    loader = build_dataloader(noise_clips(), 4, mix={"name": "Mixup"})
    weights = [batch.blend.weight for batch in loader.epoch(1)]
    assert len(set(weights)) == 3
    assert [batch.blend.weight for batch in loader.epoch(1, start=1)] == weights[1:]
    assert next(loader.epoch(2)).blend.weight != weights[0]


def test_a_padded_batch_keeps_the_form_of_a_mixed_one():
    batch = first_batch(noise_clips(1, bad=[0]), mix={"name": "VideoMix"})
    assert [tensor.numpy().item() for tensor in batch.padded().to_model()[1:]] == [-1, -1, 1.0]


def test_mix_refuses_an_op_of_single_clips():
    with pytest.raises(ConfigError, match="RandomFlip does not mix batches"):
        build_dataloader(noise_clips(), 2, mix={"name": "RandomFlip"})
