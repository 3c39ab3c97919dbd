import contextlib
import sys

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ConfigError, DataError, build_dataloader
from toolkit.loader.sources.lmdb_images import parse_datum

from support.data_sets import dataset_of, stages
from support.media import moving_frames, write_image

lmdb = pytest.importorskip("lmdb")


def datum_class():
    """Caffe's message, so that protobuf itself writes the records."""
    file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    message = file.message_type.add(name="Datum")
    kinds = {"channels": "INT32", "height": "INT32", "width": "INT32", "data": "BYTES", "label": "INT32"}
    for number, (name, kind) in enumerate((kinds | {"float_data": "FLOAT", "encoded": "BOOL"}).items(), 1):
        label = "LABEL_REPEATED" if kind == "FLOAT" else "LABEL_OPTIONAL"
        message.field.add(name=name, number=number, type=f"TYPE_{kind}", label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Datum"))


Datum = datum_class()


def database(folder, *records):
    with lmdb.open(str(folder)) as environment, environment.begin(write=True) as transaction:
        for number, record in enumerate(records):
            transaction.put(b"%04d" % number, record if isinstance(record, bytes) else record.SerializeToString())
    return lambda **keys: dataset_of("LMDBDataset", stages(frames=1), file_path=str(folder), **keys)


def test_raw_grey_and_encoded_records(tmp_path):
    rgb = moving_frames(1, (16, 12))[0]
    build = database(
        tmp_path / "db",
        Datum(channels=3, height=12, width=16, data=rgb[..., ::-1].transpose(2, 0, 1).tobytes(), label=300),
        Datum(channels=1, height=12, width=16, data=rgb[..., 0].tobytes()),
        Datum(data=write_image(tmp_path / "a.png", rgb).read_bytes(), encoded=True, label=2),
        Datum(channels=1, height=1, width=2, float_data=[0.5, 1.0], label=1),
    )
    dataset, second_split = build(), build()
    (batch,) = build_dataloader(dataset, 4, 2)
    assert second_split.labels.tolist() == [300, 0, 2, 1]
    assert np.array_equal(batch.pixels[:, 0, 0], [rgb, rgb[..., [0, 0, 0]], rgb])
    assert [failure.path for failure in batch.failures] == [f"{tmp_path / 'db'}:0003"]


def test_wrong_databases(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="0000: this is not a Caffe Datum"):
        database(tmp_path / "a", b"\x22\x7fshort")()
    with pytest.raises(DataError, match="0000: label -1"):
        database(tmp_path / "b", Datum(label=-1))()
    with pytest.raises(DataError, match=r"holds data\.mdb"):
        dataset_of("LMDBDataset", file_path=str(tmp_path))
    monkeypatch.setitem(sys.modules, "lmdb", None)
    with pytest.raises(ConfigError, match="pip install lmdb"):
        dataset_of("LMDBDataset", file_path=str(tmp_path))


@given(st.binary(max_size=24))
def test_fuzzed_records_parse_or_are_refused(record):
    with contextlib.suppress(ValueError):
        assert isinstance(parse_datum(record).label, int)
