import contextlib
import os
import sys

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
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


def test_a_half_copied_database_is_refused(tmp_path):
    build = database(tmp_path / "db", *[Datum(channels=1, height=64, width=64, data=bytes(4096))] * 20)
    os.truncate(tmp_path / "db/data.mdb", os.path.getsize(tmp_path / "db/data.mdb") // 2)
    with pytest.raises(DataError, match="db: the database is cut short"):
        build()


INT32 = st.integers(-(2**31), 2**31 - 1)


@given(INT32, INT32, INT32, st.binary(min_size=1, max_size=200), INT32, st.booleans(), st.data())
def test_records_parse_as_protobuf_wrote_them(channels, height, width, data, label, encoded, draws):
    fields = {"channels": channels, "height": height, "width": width, "data": data}
    record = Datum(**fields, label=label, encoded=encoded, float_data=[0.5]).SerializeToString()
    assert parse_datum(record) == (channels, height, width, data, label, encoded)
    with pytest.raises(ValueError, match="runs past its end"):
        parse_datum(Datum(**fields).SerializeToString()[: -draws.draw(st.integers(1, len(data)))])


@given(st.binary(max_size=24))
def test_fuzzed_records_are_refused_or_agree_with_protobuf(record):
    with contextlib.suppress(ValueError, DecodeError):
        ours, theirs = parse_datum(record), Datum.FromString(record)
        assert (ours.data, ours.label % 2**32) == (theirs.data, theirs.label % 2**32)
