import pytest

from toolkit.loader.media import choices, index, seeking, video


@pytest.fixture(autouse=True)
def no_shortcuts_for_small_files(monkeypatch):
    """Make the tiny test videos take the path of real ones: indexed from their packets, and entered by seeking."""
    monkeypatch.setattr(index, "ALWAYS_DECODED_PIXELS", 0)
    monkeypatch.setattr(seeking, "SHORTEST_SEEK", 0)
    monkeypatch.setattr(video, "_indexes", index.IndexMemory(2**20))


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(choices, "_said", {})


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the packets that are given to a decoder."""
    numbers = []

    def numbered(packet, number):
        numbers.append(number)
        packet.pts = packet.dts = number
        return packet

    monkeypatch.setattr("toolkit.loader.media.seeking.numbered", numbered)
    monkeypatch.setattr("toolkit.loader.media.decoding.numbered", numbered)
    return numbers
