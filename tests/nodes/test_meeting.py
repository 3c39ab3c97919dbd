"""The nodes' dealings with each other, as threads on a fast clock. Their ranks only wait for the test's word."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from toolkit.config.node import Config
from toolkit.errors import ConfigError, JobError, ReelkitError
from toolkit.nodes import boards, meeting, node, roster
from toolkit.nodes.terms import Terms
from toolkit.runtime.ending import Ending

from support.training import wait_for


class Killed(BaseException):
    pass


class Cluster:
    def __init__(self, folder, pool):
        self.folder, self.pool, self.url = folder, pool, f"file://{folder / 'board'}"
        self.jobs, self.killed, self._numbers = [], set(), itertools.count(1)

    def start(self, *sizes, facts=None, folder="out", timeout=60, **more):
        """Returns the node's address and its future."""
        host, shared = f"127.0.0.{next(self._numbers)}", len(sizes) > 1
        terms = Terms(
            words=[],
            nproc=1,
            sizes=list(sizes),
            facts=facts or {},
            timeout=timeout,
            folder=self.folder / folder,
            shares_folder=shared,
            resumable=shared,
            **more,
        )

        def run():
            threading.current_thread().name = host
            node.run_node(self.url, host, terms)

        return host, self.pool.submit(run)

    def running(self, count):
        """The jobs in rank order, once so many nodes run one."""
        wait_for(lambda: [job.place.nodes for job in self.jobs if not job.end] == [count] * count, 60)
        return sorted((job for job in self.jobs if not job.end), key=lambda job: job.place.node)

    def finish(self, count, *futures):
        for job in self.running(count):
            job.end = Ending(0)
        assert [future.result(60) for future in futures] == [None] * len(futures)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    class Ranks(ExitStack):
        has_begun, signal, end = True, None, None

        def __init__(self, nproc, words, place, variables):
            super().__init__()
            self.words, self.place = words, place
            self.callback(self.stop, None)
            found.jobs.append(self)

        def wait(self, seconds):
            time.sleep(seconds)
            return self.end is not None

        def stop(self, number):
            self.signal, self.end = number, self.end or Ending(1, "Stopped by SIGTERM")

        def ending(self):
            return self.end

    def read(board, read=boards._Folder.read):
        if threading.current_thread().name in found.killed:
            raise Killed
        return read(board)

    monkeypatch.setattr(node, "Job", Ranks)
    monkeypatch.setattr(boards._Folder, "read", read)
    for module in (meeting, node, roster):
        monkeypatch.setattr(module, "TICK", 0.04)
    monkeypatch.setattr(roster, "SILENCE", 2)
    monkeypatch.setattr(meeting, "_SETTLING", 0.2)
    with ThreadPoolExecutor(8) as pool:
        found = Cluster(tmp_path, pool)
        yield found
        found.killed.update(f"127.0.0.{number}" for number in range(9))


def test_rank_0_goes_to_the_node_that_has_the_checkpoint(cluster):
    (_, first), (holder, second) = cluster.start(2), cluster.start(2, checkpoint=(3, 0))
    jobs = cluster.running(2)
    assert jobs[0].place.host == holder and jobs[1].place.master.startswith(f"{holder}:")
    with pytest.raises(ReelkitError, match="already has its 2 node"):
        cluster.start(2)[1].result(60)
    cluster.finish(2, first, second)
    assert not list((cluster.folder / "board").iterdir())


def test_a_stale_entry_is_not_taken_for_the_node_that_never_comes(cluster):
    host, future = cluster.start(2)
    wait_for(lambda: list(cluster.folder.glob("board/*.count")))
    cluster.killed.add(host)
    assert isinstance(future.exception(60), Killed)
    _, future = cluster.start(2, timeout=8)
    with pytest.raises(JobError, match=r"Only 1 of the 2 nodes .* within 8 seconds. It held 1 stale"):
        future.result(60)
    assert not cluster.jobs and not list(cluster.folder.glob("board/*"))


@pytest.mark.parametrize(
    ("other", "message"),
    [({"facts": {"the version of av": "1"}}, "differ in the version of av"), ({"folder": "own"}, "do not share")],
)
def test_nodes_that_disagree_all_say_so(cluster, other, message):
    for _, future in [cluster.start(2, 3), cluster.start(2, 3, **other)]:
        with pytest.raises(ReelkitError, match=message):
            future.result(60)
    assert not cluster.jobs


def test_a_newcomers_mistake_does_not_end_the_job(cluster):
    _, first = cluster.start(1, 2)
    cluster.running(1)
    with pytest.raises(ReelkitError, match="differ in the train data"):
        cluster.start(1, 2, facts={"the train data": "#1"})[1].result(60)
    cluster.finish(1, first)
    assert len(cluster.jobs) == 1


def test_a_range_grows_shrinks_and_resumes_only_its_own_run(cluster):
    (config := cluster.folder / "out" / "config.yaml").parent.mkdir()
    config.write_text("of an earlier run")
    host, _ = cluster.start(1, 2)
    cluster.running(1)
    _, second = cluster.start(1, 2)
    assert [(job.place.host == host, job.words) for job in cluster.running(2)] == [(True, []), (False, [])]
    _, spare = cluster.start(1, 2)
    config.write_text("of this run")
    cluster.killed.add(host)
    wait_for(lambda: len(cluster.jobs) == 5, 60)
    assert all("--resume" in job.words and job.place.host != host for job in cluster.running(2))
    cluster.finish(2, second, spare)
    assert list(config.parent.iterdir()) == [config]


def test_a_fixed_job_ends_when_it_loses_a_node(cluster):
    (_, first), (host, _) = cluster.start(2), cluster.start(2)
    cluster.running(2)
    cluster.killed.add(host)
    with pytest.raises(JobError, match=f"at {host} has not answered"):
        first.result(60)


def test_a_dead_rank_is_replaced_but_a_mistake_ends_every_node(cluster):
    futures = [cluster.start(2, 3)[1] for _ in range(2)]
    for number, endings in enumerate(
        [[Ending(1, "rank 1 died"), Ending(1, died=True)], [Ending(1, "Rank 1 failed."), Ending(2, "cursed")]], start=1
    ):
        wait_for(lambda number=number: len(cluster.jobs) == 2 * number, 60)
        for job, ending in zip(cluster.running(2), endings, strict=True):
            job.end = ending
    assert [str(future.exception(60)) for future in futures] == ["cursed"] * 2


def test_only_sizes_that_keep_the_global_batch_are_used(tmp_path):
    def terms(least, most, **cfg):
        common = {"facts": {}, "folder": tmp_path, "shares_folder": True, "timeout": 1}
        found = Terms(words=[], nproc=2, sizes=list(range(least, most + 1)), **common)
        found.keep_global_batch(Config(cfg), batch_size=4)
        return found

    assert [terms(2, 8).size_for(nodes) for nodes in range(1, 10)] == [0, 2, 2, 4, 4, 4, 4, 8, 8]
    assert terms(2, 8).words == ["-o", "GRADIENT_ACCUMULATION.global_batch_size=64"]
    with pytest.raises(ConfigError, match="global_batch_size=48"):
        terms(2, 3)
    assert terms(2, 3, GRADIENT_ACCUMULATION={"global_batch_size": 48}).sizes == [2, 3]
