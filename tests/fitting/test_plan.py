"""The plan against a made-up clock, on which each descriptor takes a fixed time."""

from types import SimpleNamespace

import numpy as np
import pytest

from toolkit import WeightsError
from toolkit.config.node import Config
from toolkit.fitting import clock, plan
from toolkit.fitting.describer import Described
from toolkit.fitting.descriptors.base import NetworkDescriptor
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.ladder import ladder_for

READING = 0.02


class Machine:
    """Stands in for the describer, the data set and the hub. Its networks are `slowdown` times slower than expected."""

    workers = 2

    def __init__(self, monkeypatch, train, slowdown=1.0, helpful="histograms", hub=True):
        self.now, self.slowdown, self.timed, self.downloads, self.hub = 0.0, slowdown, set(), set(), hub
        self.labels, self.store = np.arange(train) % 4, SimpleNamespace(get=lambda key: None)
        monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(clock, "locate", self.download)
        monkeypatch.setattr(clock, "usable_cores", lambda: 2)

        def comparison(gathering):
            return SimpleNamespace(by_descriptor={each: 0.3 * (each.kind == helpful) for each in gathering.rows})

        monkeypatch.setattr(plan, "Comparison", comparison)

    def __len__(self):
        return len(self.labels)

    def take(self, indices):
        return self

    def download(self, name):
        if not self.hub:
            raise WeightsError(name)
        self.downloads.add(name)
        return name

    def cost(self, each):
        return self.slowdown * each.gflops / 100 if isinstance(each, NetworkDescriptor) else 0.008

    def seconds(self, each=None):
        return READING if each is None else self.cost(each) if each in self.timed else None

    def keys(self, dataset, indices):
        return list(indices)

    def chunks(self, indices, watched):
        return (indices[start : start + 6] for start in range(0, len(indices), 6))

    def describe(self, dataset, indices, descriptors, copy=0):
        self.now += len(indices) * (READING + sum(map(self.cost, descriptors)))
        self.timed |= set(descriptors)
        return Described(indices, {each: np.zeros((len(indices), 1)) for each in descriptors}, [])

    def run(self, budget, validation):
        gathering = Gathering(Config(seed=0, LINEAR_FIT={}, DATASET={"max_unreadable": 0}), self, self)
        planned = plan.Plan(ladder_for(240, False, []), gathering, validation, budget, started=0)
        planned.gather()
        used = [each for each in gathering.rows if each.kind in ("histograms", "xclip")]
        list(gathering.describe_others(used, planned.in_time))
        self.describe(self, np.arange(validation), used)
        return gathering


@pytest.mark.parametrize("slowdown", [0.5, 1, 3])
@pytest.mark.parametrize(("train", "budget"), [(200, 60), (200, 300), (1500, 300), (24_000, 300), (600, 1800)])
def test_the_budget_holds(monkeypatch, train, budget, slowdown):
    machine = Machine(monkeypatch, train, slowdown)
    gathering = machine.run(budget, train // 4)
    assert machine.now < 1.15 * budget
    assert (len(gathering.order) == train) == (train < 24_000)


def test_more_time_buys_more_and_a_network_without_time_is_not_downloaded(monkeypatch):
    tried, downloads = [], []
    for budget in (30, 300, 1800):
        machine = Machine(monkeypatch, 600, helpful="dino")
        tried.append(machine.run(budget, 150).rows)
        downloads.append(machine.downloads)
    assert len(tried[0]) < len(tried[1]) < len(tried[2])
    assert "microsoft/xclip-base-patch32" in downloads[2] - downloads[0]


@pytest.mark.parametrize(("helpful", "count"), [("dino", 3), ("histograms", 1)])
def test_spare_time_goes_only_to_kinds_that_helped(monkeypatch, helpful, count):
    tried = Machine(monkeypatch, 100, helpful=helpful).run(1800, 25).rows
    assert sum(each.kind == "dino" for each in tried) == count


def test_without_the_hub_every_other_descriptor_is_used(monkeypatch):
    plain = [each for each in ladder_for(240, False, []).descriptors if not isinstance(each, NetworkDescriptor)]
    assert list(Machine(monkeypatch, 100, hub=False).run(300, 25).rows) == plain
