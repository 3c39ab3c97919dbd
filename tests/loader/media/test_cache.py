import errno
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from toolkit.loader.media import cache as cache_module
from toolkit.loader.media import cache_budget, cache_entry
from toolkit.loader.media.cache import FrameCache, choose_cache
from toolkit.loader.media.source import VideoSource

from support.media import frame_number, moving_frames, write_video

WANTED = [11, 0, 5, 5]
ENTRY_GB = 12 * 32 * 24 * 3 / 1e9


@pytest.fixture(autouse=True)
def any_free_space_will_do(monkeypatch):
    monkeypatch.setattr(cache_budget, "LEAST_FREE_BYTES", 0)


@pytest.fixture
def videos(tmp_path):
    return [str(write_video(tmp_path / f"{seed}.mp4", moving_frames(12, seed=seed))) for seed in range(4)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def read(cache, path, indices=WANTED):
    with VideoSource(path, cache) as source:
        assert (len(source), source.size, source.fps) == (12, (64, 48), 30)
        return np.stack(source.read(indices))


def entries(folder):
    return set(folder.glob("*.frames"))


@pytest.mark.parametrize("encoding", ["raw", "jpeg"])
def test_a_miss_a_first_read_and_a_hit_agree(videos, folder, decoded, encoding):
    new_cache = partial(FrameCache, 24, folder=folder, encoding=encoding)
    miss = read(new_cache(budget_gb=1e-9), videos[0])
    assert not entries(folder)
    first = read(new_cache(), videos[0])
    decoded.clear()
    hit = read(new_cache(), videos[0])
    assert decoded == []
    np.testing.assert_array_equal(miss, first)
    np.testing.assert_array_equal(miss, hit)
    halved = read(None, videos[0]).reshape(4, 24, 2, 32, 2, 3).mean((2, 4))
    assert np.abs(hit - halved).mean() < 12


@pytest.mark.parametrize("corrected", [None, "pixels", "rate"])
def test_an_entry_of_version_1_is_used_unless_its_video_is_now_read_otherwise(tmp_path, folder, monkeypatch, corrected):
    def tag(stream):
        stream.codec_context.color_trc = 16 if corrected == "pixels" else 1

    path = str(write_video(tmp_path / "clip.mp4", 12, prepare=tag))
    with monkeypatch.context() as patch:
        patch.setattr(cache_entry, "VERSION", 1)
        read(FrameCache(48, folder=folder), path)
        (entry,) = entries(folder)
        facts = cache_entry.VideoFacts(12, (64, 48), (64, 48), 25 if corrected == "rate" else 30)
        with open(entry, "wb") as file:
            cache_entry.write_entry(file, facts, [bytes([7]) * 64 * 48 * 3] * 12)
    expected = read(None, path) if corrected else 7
    np.testing.assert_array_equal(read(FrameCache(48, folder=folder), path), expected)
    assert entries(folder) == {entry}


def test_raw_frames_that_need_no_resizing_are_exact(videos, folder):
    np.testing.assert_array_equal(read(FrameCache(256, folder=folder), videos[0]), read(None, videos[0]))


def test_a_changed_video_or_setting_gets_a_new_entry(videos, folder):
    cache = FrameCache(24, folder=folder)
    read(cache, videos[0])
    write_video(videos[0], 12)
    assert [frame_number(frame) for frame in read(cache, videos[0])] == WANTED
    os.utime(videos[0], (0, 0))
    read(cache, videos[0])
    assert read(FrameCache(12, folder=folder), videos[0]).shape == (4, 12, 16, 3)
    read(FrameCache(24, folder=folder, encoding="jpeg"), videos[0])
    assert len(entries(folder)) == 5


def flip_byte(position):
    return lambda data: data[:position] + bytes([data[position] ^ 0x10]) + data[position:][1:]


@pytest.mark.parametrize("encoding", ["raw", "jpeg"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-30], lambda data: data[:60].ljust(len(data), b"\0")]
    + [flip_byte(position) for position in (0, 4, 8, 500, -20, -12, -1)],
)
def test_a_damaged_entry_is_rebuilt(videos, folder, damage, encoding, caplog):
    cache = FrameCache(24, folder=folder, encoding=encoding)
    expected = read(cache, videos[0], range(12))
    (entry,) = entries(folder)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    np.testing.assert_array_equal(read(cache, videos[0], range(12)), expected)
    assert entry.read_bytes() == whole
    assert "damaged cache entry" in caplog.text


def test_a_full_cache_keeps_what_this_run_uses(videos, folder, caplog):
    cache = FrameCache(24, folder=folder, budget_gb=2.5 * ENTRY_GB)
    time.sleep(0.02)  # File times come from a coarser clock.
    for video in videos[:2]:
        read(cache, video)
    kept = entries(folder)
    for video in videos * 2:
        read(cache, video)
    assert len(kept) == 2
    assert entries(folder) == kept
    assert caplog.text.count("takes no more videos") == 1


def test_a_later_run_replaces_what_it_does_not_use(videos, folder):
    new_cache = partial(FrameCache, 24, folder=folder, budget_gb=2.5 * ENTRY_GB)
    read(new_cache(), videos[0])
    (used_again,) = entries(folder)
    read(new_cache(), videos[1])
    (idle,) = entries(folder) - {used_again}
    abandoned, unrelated = folder / ".killed.frames.partial", folder / "notes.txt"
    for age, path in enumerate((used_again, idle, abandoned, unrelated)):
        path.touch()
        os.utime(path, (age, age))
    later = new_cache()
    time.sleep(0.02)
    for video in (videos[0], videos[2]):
        read(later, video)
    assert [path.exists() for path in (used_again, idle, abandoned, unrelated)] == [True, False, False, True]
    assert len(entries(folder)) == 2


@pytest.mark.parametrize("fault", ["full disk", "nearly full disk", "unusable folder"])
def test_a_disk_that_takes_nothing_changes_no_pixel(videos, folder, tmp_path, monkeypatch, caplog, fault):
    def run_out_of_space(file, facts, frames):
        file.write(next(frames))
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read(FrameCache(24, folder=tmp_path / "healthy"), videos[0])
    if fault == "full disk":
        monkeypatch.setattr(cache_module, "write_entry", run_out_of_space)
    elif fault == "nearly full disk":
        monkeypatch.setattr(cache_budget, "LEAST_FREE_BYTES", 2**62)
    else:
        folder.write_text("a file")
    np.testing.assert_array_equal(read(FrameCache(24, folder=folder), videos[0]), expected)
    assert "takes no more videos" in caplog.text
    assert not list(folder.glob("*.frames*"))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork"))]
)
def test_workers_share_one_budget(videos, folder, tmp_path, pool):
    expected = [read(FrameCache(24, folder=tmp_path / "alone"), video) for video in videos]
    cache = FrameCache(24, folder=folder, budget_gb=3.5 * ENTRY_GB)
    with pool(4) as workers:
        found = list(workers.map(partial(read, cache), np.repeat(videos, 4).tolist()))
    np.testing.assert_array_equal(found, np.repeat(expected, 4, axis=0))
    assert len(list(folder.glob("*.frames*"))) == 3
    assert int((folder / "used").read_text()) == sum(entry.stat().st_size for entry in entries(folder))


@pytest.mark.parametrize(
    ("budget", "required", "encoding"),
    [(5.2, False, "raw"), (3, False, "jpeg"), (0.1, False, None), (0.1, True, "jpeg")],
)
def test_the_fastest_store_that_fits_is_chosen(videos, folder, budget, required, encoding):
    paths = [*videos * 3, "missing.mp4"]
    cache = choose_cache(paths, 24, required=required, folder=folder, budget_gb=budget * ENTRY_GB)
    assert (cache and cache.encoding) == encoding
