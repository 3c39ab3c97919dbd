import gc
import threading

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ConfigError, build_dataloader
from toolkit.loader.batch import Failure, StepShape
from toolkit.loader.dataset import SampleError
from toolkit.loader.loader import THREAD_NAME, worker_count
from toolkit.loader.order import Order

from support.data_sets import dataset_of, noise_clips, stages
from support.media import write_video


def workers_alive():
    return sum(thread.name.startswith(THREAD_NAME) for thread in threading.enumerate())


def contents(batches):
    return [(batch.indices.tolist(), batch.labels.tolist(), batch.pixels.tobytes()) for batch in batches]


def test_order_is_kept_and_nothing_dropped():
    loader = build_dataloader(noise_clips(7), 3, 2)
    assert [batch.indices.tolist() for batch in loader] == [[0, 1, 2], [3, 4, 5], [6]]
    assert len(loader) == 3


def test_results_depend_on_seed_and_epoch_but_not_on_workers(monkeypatch):
    monkeypatch.setattr("toolkit.loader.loader.usable_cores", lambda: 8)

    def epoch(number, workers=0, seed=0):
        return contents(build_dataloader(noise_clips(seed=seed), 3, workers, shuffle=True).epoch(number))

    assert epoch(1) == epoch(1, workers=1) == epoch(1, workers=5)
    assert epoch(1) != epoch(2)
    assert epoch(1) != epoch(1, seed=1)


def test_each_epoch_augments_anew_but_evaluation_does_not():
    training, evaluation = noise_clips(), noise_clips(test_mode=True)
    assert not np.array_equal(training.clip(0, 0).pixels, training.clip(0, 1).pixels)
    assert np.array_equal(evaluation.clip(0, 0).pixels, evaluation.clip(0, 1).pixels)


def test_resuming_reads_only_the_batches_that_are_left():
    dataset = noise_clips()
    loader = build_dataloader(dataset, 2, 2, shuffle=True)
    whole = contents(loader.epoch(3))
    dataset.samples.reader.dataset.read.clear()
    assert contents(loader.epoch(3, start=2, limit=4)) == whole[2:4]
    assert sorted(dataset.samples.reader.dataset.read) == sorted(whole[2][0] + whole[3][0])


@given(samples=st.integers(1, 40), batch=st.integers(1, 5), ranks=st.integers(1, 4), drop_last=st.booleans())
def test_ranks_share_the_batches_of_one_rank(samples, batch, ranks, drop_last):
    alone = Order(samples, batch * ranks, shuffle=True, drop_last=drop_last)
    shares = [list(Order(samples, batch, True, drop_last, rank, ranks).steps(1)) for rank in range(ranks)]
    joined = [np.concatenate([step.indices for step in steps]).tolist() for steps in zip(*shares, strict=True)]
    assert joined == [step.indices.tolist() for step in alone.steps(1)]
    assert len(joined) == alone.count() > 0
    assert drop_last or sorted(index for run in joined for index in run) == list(range(samples))


def test_a_training_set_smaller_than_a_batch():
    assert [len(batch) for batch in build_dataloader(noise_clips(3), 8, shuffle=True, drop_last=True)] == [3]
    assert [len(batch) for batch in build_dataloader(noise_clips(9), 8, shuffle=True, drop_last=True)] == [8]


def test_epoch_size_takes_other_samples_each_epoch():
    loader = build_dataloader(noise_clips(20), 2, shuffle=True, epoch_size=4)
    first, second = ([index for batch in loader.epoch(epoch) for index in batch.indices] for epoch in (0, 1))
    assert (loader.steps(), len(first)) == (2, 4)
    assert set(first) != set(second)


def test_steps_go_round_a_cycle_of_shapes():
    cycle = [StepShape(4, 1, 8), StepShape(2, 2, 16)]
    loader = build_dataloader(noise_clips(11), 2, 2, drop_last=True)
    shapes = [batch.pixels.shape for batch in loader.epoch(0, cycle=cycle)]
    assert shapes == [(4, 1, 1, 8, 8, 3), (2, 1, 2, 16, 16, 3), (4, 1, 1, 8, 8, 3)]
    assert loader.steps(cycle) == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_unreadable_samples_are_listed_and_never_replaced(workers):
    first, second = build_dataloader(noise_clips(5, bad=[1, 3, 4]), 3, workers)
    whole = next(iter(build_dataloader(noise_clips(5), 3)))
    assert (first.indices.tolist(), first.labels.tolist()) == ([0, 2], [0, 2])
    assert np.array_equal(first.pixels, whole.pixels[[0, 2]])
    assert first.failures == [Failure(1, "noise/1", "it is broken.")]
    assert (len(second), len(second.failures)) == (0, 2)
    assert (second.padded().pixels.shape, second.padded().labels.tolist()) == ((1, 1, 2, 16, 16, 3), [-1])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_workers_exception_arrives_with_the_path(workers):
    with pytest.raises(SampleError, match="noise/4: KeyError: 'oops'") as caught:
        list(build_dataloader(noise_clips(buggy=[4]), 2, workers))
    assert isinstance(caught.value.__cause__, KeyError)
    assert workers_alive() == 0


def test_clips_of_two_sizes_cannot_share_a_batch():
    with pytest.raises(ConfigError, match=r"noise/1 .* noise/0 .* add a crop"):
        list(build_dataloader(noise_clips(2, stages(), wide=[1]), 2))


def test_workers_end_with_an_abandoned_or_closed_epoch():
    dataset = noise_clips(200)
    loader = build_dataloader(dataset, 2, 2)
    abandoned = iter(loader)
    next(abandoned)
    assert workers_alive() > 0
    del abandoned
    assert workers_alive() == 0
    kept = iter(loader)
    next(kept)
    loader.close()
    assert workers_alive() == 0
    assert len(dataset.samples.reader.dataset.read) <= 12


def test_workers_fit_this_ranks_share_of_the_cores(monkeypatch):
    monkeypatch.setattr("toolkit.loader.loader.usable_cores", lambda: 4)
    assert [worker_count(wanted) for wanted in (0, 2, 8)] == [0, 2, 4]
    monkeypatch.setenv("PADDLE_LOCAL_SIZE", "8")
    assert worker_count(8) == 1


@pytest.mark.slow
def test_memory_files_and_children_level_off(tmp_path):
    for number in range(10):
        write_video(tmp_path / f"{number}.mp4", 8)
    (tmp_path / "train.list").write_text("".join(f"{number % 10}.mp4 0\n" for number in range(500)))
    loader = build_dataloader(dataset_of("VideoDataset", file_path=str(tmp_path / "train.list")), 10, 2, shuffle=True)

    def use(epochs):
        for epoch in epochs:
            assert sum(map(len, loader.epoch(epoch))) == 500
            for _ in range(5):
                next(loader.epoch(epoch))
        gc.collect()
        me = psutil.Process()
        return me.memory_info().rss, (me.num_fds(), me.num_threads(), len(me.children()))

    (memory_before, held_before), (memory_after, held_after) = use(range(2)), use(range(2, 12))
    assert held_after == held_before
    assert memory_after - memory_before < 10e6


def test_each_pass_over_a_shuffled_loader_has_a_new_order():
    loader = build_dataloader(noise_clips(12), 4, shuffle=True)
    passes = [tuple(index for batch in loader for index in batch.indices.tolist()) for _ in range(3)]
    assert len(set(passes)) == 3
    assert all(sorted(order) == list(range(12)) for order in passes)
