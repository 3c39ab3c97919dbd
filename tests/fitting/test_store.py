import os
from dataclasses import replace

from toolkit.fitting.descriptors.histograms import Histograms
from toolkit.fitting.descriptors.networks import Dino
from toolkit.fitting.store import ContentKeys, Store, descriptor_key
from toolkit.loader.sources.samples import Reader, Samples


class Files(Reader):
    def __init__(self, paths, ranges=None):
        self.load, self.ranges = paths.__getitem__, ranges


def keys(paths, ranges=None):
    return list(map(ContentKeys(Samples(Files(paths, ranges), range(len(paths)), None, None)), range(len(paths))))


def test_a_key_follows_content_and_time_range_but_not_names(tmp_path):
    for name, content in {"a": b"1", "b": b"1", "c": b"2", "d/1": b"1", "d/2": b"2", "e/1": b"2", "e/2": b"1"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    a, b, c, d, e, gone = keys([tmp_path / name for name in "abcdef"])
    assert a == b and len({a, c, d, e}) == 4 and gone is None
    assert len({a, *keys([tmp_path / "a"] * 2, [(0, 1), (1, 2)])}) == 3


def test_a_descriptor_has_another_key_with_other_arguments_or_weights(tmp_path):
    assert descriptor_key(Histograms()) == descriptor_key(Histograms()) != descriptor_key(Histograms("mover"))
    (file := tmp_path / "net.safetensors").write_bytes(b"1")
    before = descriptor_key(dino := Dino(str(file)))
    os.utime(file, (1, 1))
    assert before != descriptor_key(dino) == descriptor_key(dino)
    assert descriptor_key(random := replace(dino, pretrained=None)) != descriptor_key(random)


def test_the_oldest_entries_make_room(tmp_path):
    store = Store({"cache": "auto", "cache_dir": tmp_path, "cache_gb": 2**-10})
    for number in range(100):
        store.put({str(number): bytes(50_000)})
    assert store.get("0") is None and store.get("99") == bytes(50_000)
    assert next(tmp_path.iterdir()).stat().st_size < 1.2 * 2**20


def test_a_damaged_cache_is_named_and_passed_over(tmp_path, caplog):
    (tmp_path / "descriptors-v1.sqlite").write_bytes(b"not a database" * 100)
    store = Store({"cache": "auto", "cache_dir": tmp_path})
    store.put({"a": b"1"})
    assert store.get("a") is None and caplog.text.count("descriptors-v1.sqlite cannot be used") == 1


def test_a_networks_key_tells_precisions_apart(tmp_path, monkeypatch):
    (file := tmp_path / "weights.safetensors").write_bytes(b"weights")
    keys = {descriptor_key(Dino(str(file)))}
    for has_it in (False, True):
        monkeypatch.setattr("toolkit.modeling.cpu.onednn.has_bfloat16", lambda has_it=has_it: has_it)
        keys |= {descriptor_key(Dino(str(file), bfloat16=True)) for _ in range(2)}
    assert len(keys) == 3
