import pytest

from toolkit.training.records import Records

from support.tiny import write_config


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """Twelve training clips in batches of four, so three steps an epoch."""
    return write_config(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(autouse=True)
def reports(monkeypatch):
    """The arguments of each report. Drawing one takes longer than these runs do."""
    calls = []
    monkeypatch.setattr(Records, "write_report", lambda _, *arguments: calls.append(arguments))
    return calls
