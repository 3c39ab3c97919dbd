import pytest

from toolkit import DataError, build_dataloader

from support.data_sets import dataset_of, stages
from support.media import frame_number, write_frames, write_image, write_video


def listed(folder, format, text, pipeline=None, **keys):
    (folder / "list.txt").write_text(text, encoding="utf-8")
    pipeline = pipeline or stages(frames=4, valid_mode=True)
    return dataset_of(format, pipeline, file_path=str(folder / "list.txt"), test_mode=True, **keys)


def shown(dataset, index=0):
    return [frame_number(frame) for frame in dataset.clip(index).pixels[0]]


def test_videos_with_prefix_and_suffix(tmp_path):
    write_video(tmp_path / "videos" / "跑 (1).mp4", 4)
    keys = {"data_prefix": str(tmp_path / "videos"), "suffix": ".mp4", "num_retries": 5}
    dataset = listed(tmp_path, "VideoDataset", "跑 (1) 0\n跑 (1).mp4 1\n", **keys)
    assert shown(dataset, 0) == shown(dataset, 1) == [0, 1, 2, 3]


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    for path in ("videos/a.mp4", "videos/c.mp4", "b.mp4"):
        write_video(tmp_path / path, 4)
    dataset = listed(tmp_path, "VideoDataset", "a.mp4 0\nb.mp4 0\nc.mp4 0\n", data_prefix=str(tmp_path / "videos"))
    (batch,) = build_dataloader(dataset, 3)
    assert [failure.path for failure in batch.failures] == [str(tmp_path / "videos" / "b.mp4")]


@pytest.mark.parametrize(
    ("pattern", "start", "count"), [("img_{:05}.jpg", 1, 12), ("img_{}.jpg", 0, 99), ("{}.png", 1, 3)]
)
def test_frame_folders_as_they_come(tmp_path, pattern, start, count):
    write_frames(tmp_path / "clip", 12, pattern=pattern, start=start)
    write_frames(tmp_path / "clean", 12)
    dataset = listed(tmp_path, "FrameDataset", f"clip {count} 2\nclean 12 1\n", suffix="img_{:05}.jpg")
    assert shown(dataset, 0) == shown(dataset, 1)
    assert len(set(shown(dataset))) == 4
    assert dataset.labels.tolist() == [2, 1]


def test_images(tmp_path):
    write_image(tmp_path / "red.png", (255, 0, 0), size=(6, 4))
    pixels, label = listed(tmp_path, "ImageDataset", "red.png 1\n", stages(frames=1))[0]
    assert (pixels.shape[-3:], label.tolist()) == ((3, 4, 6), [1])
    assert pixels.reshape(3, -1).mean(axis=1).tolist() == pytest.approx([2, -2, -2])


def test_slowfast_views_are_a_leading_axis(tmp_path):
    write_video(tmp_path / "a.mp4", 16)
    pipeline = {
        "decode_sampler": {"name": "DecodeSampler", "num_frames": 4, "sampling_rate": 1, "test_mode": True},
        "transform": [
            {"MultiCrop": {"target_size": 48, "test_mode": True}},
            {"Image2Array": {"transpose": False}},
            {"PackOutput": {"alpha": 2}},
        ],
    }
    dataset = listed(tmp_path, "SFVideoDataset", "a.mp4 0\n", pipeline, num_ensemble_views=2, num_spatial_crops=3)
    assert len(dataset) == 1
    assert [part.shape for part in dataset[0]] == [(6, 3, 2, 48, 48), (6, 3, 4, 48, 48), (1,)]


def test_a_list_none_of_whose_files_exist(tmp_path):
    dataset = listed(tmp_path, "VideoDataset", "a.mp4 0\n", data_prefix="nowhere")
    with pytest.raises(DataError, match=r"line 1: a\.mp4 was not found.*data_prefix \(nowhere\)"):
        dataset.samples.reader.require_files()
