"""What `-`, `camera:N` and a URL stand for, and how FFmpeg opens each."""

import io
import os
import re
import sys
import tempfile
from typing import IO, Protocol

import av
from av.container import InputContainer

from toolkit.errors import DataError
from toolkit.loader.media.aperture import index_comes_last
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS
from toolkit.loader.media.demuxer import ANY_METADATA
from toolkit.runtime.urls import is_url, without_secrets

STALL_SECONDS = 10.0
_CAMERA = re.compile(r"camera:([0-9]+)")
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_LIMIT = {"max_pixels": str(MAX_VIDEO_PIXELS)}
# By default FFmpeg watches a stream for 5 seconds before it gives the first packet.
_QUICK_START = {"analyzeduration": "2000000"}
# With no `file` among them, a playlist from elsewhere cannot name a file of this machine.
_NETWORK = {"protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto,rtp,udp", "rtsp_flags": "prefer_tcp"}
_PLAYLISTS = ("hls", "dash")
ENDLESS_FORMATS = (*_PLAYLISTS, "mpjpeg", "sdp")  # Neither their stated size nor their pace tells a file from a camera.
_LONGEST_HEAD = 2**22


def is_address(path: object) -> bool:
    """Whether it names a stream and not a file. A file of such a name is written `./camera:0`."""
    return isinstance(path, str) and (path == "-" or is_url(path) or _CAMERA.fullmatch(path) is not None)


class Address(Protocol):
    name: str
    """As it may be shown."""
    reconnects: bool = True
    may_be_recording: bool = False
    advice: str
    """What to try when it cannot be opened."""
    head: bytes = b""
    """The first bytes of a piped file, which hold what FFmpeg does not pass on."""

    def open(self) -> InputContainer: ...


def address_of(text: str) -> Address:
    if text == "-":
        return StandardInput()
    return Camera(int(number[1])) if (number := _CAMERA.fullmatch(text)) else Url(text)


class Url(Address):
    advice = "Check the address, the login and that the source is on. Write @ / ? # in a password as %40 %2F %3F %23."

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition(":")
        self._url, self.name = f"{scheme.lower()}:{rest}", without_secrets(url)
        if scheme.lower() not in _SCHEMES:
            raise DataError(f"{self.name}: only {', '.join(_SCHEMES)} are read. Pipe other streams to `--predict -`.")
        self.may_be_recording = self._url.startswith("http")

    def open(self) -> InputContainer:
        container = self._open()
        format = container.format.name.split(",")[0]
        is_whole = container.duration if format in _PLAYLISTS else format not in ENDLESS_FORMATS and container.size
        if self.may_be_recording and (is_whole or 0) > 0:
            self.reconnects = False
            if format == "mov":  # Its index may be anywhere, and not every server can send part of a file.
                container.close()
                return _open_file(self._downloaded(), self)
        return container

    def _open(self, format: str | None = None) -> InputContainer:
        options = _LIMIT | _QUICK_START | _NETWORK
        return av.open(self._url, "r", format, options, timeout=STALL_SECONDS, **ANY_METADATA)

    def _downloaded(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115  (It lasts as long as the container that reads it.)
        with self._open("data") as raw:
            file.writelines(map(bytes, raw.demux()))
        file.seek(0)
        return file


class Camera(Address):
    advice = "Check that it is plugged in, that no other program has it open, and that you may use it."

    def __init__(self, number: int) -> None:
        self._number, self.name = number, f"camera:{number}"

    def open(self) -> InputContainer:
        format, device, options = "v4l2", f"/dev/video{self._number}", dict[str, str]()
        if sys.platform == "darwin":  # Its default of 29.97 frames a second is one that few cameras offer.
            format, device, options = "avfoundation", f"{self._number}:none", {"framerate": "30"}
        elif sys.platform == "win32":
            names = [each.name for each in av.enumerate_input_devices("dshow") if "video" in each.media_types]
            if self._number >= len(names):
                raise DataError(f"{self.name}: this machine has {len(names)} camera(s), numbered from 0.")
            format, device = "dshow", f"video={names[self._number]}"
        return av.open(device, "r", format, _LIMIT | options, timeout=STALL_SECONDS, **ANY_METADATA)


class StandardInput(Address):
    name, reconnects, may_be_recording = "-", False, True
    advice = "Pipe a video to it, best as Matroska or MPEG-TS."

    def open(self) -> InputContainer:
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError(f"-: nothing is piped to standard input. {self.advice}")
        # Unbuffered, since Python cannot exit while a thread waits inside a buffered reader.
        return _open_file(io.FileIO(sys.stdin.fileno(), closefd=False), self)


def _open_file(file: IO[bytes], address: Address) -> InputContainer:
    if file.seekable():
        address.head = file.read(_LONGEST_HEAD)
        file.seek(-len(address.head), os.SEEK_CUR)
    options = _LIMIT | _QUICK_START | {"protocol_whitelist": "none"}
    return av.open(file if file.seekable() else _Pipe(file, address), "r", options=options, **ANY_METADATA)


class _Pipe:
    """Keeps the first bytes in its address's `head`."""

    def __init__(self, file: IO[bytes], address: Address) -> None:
        self._file, self._address = file, address

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(self._address.head) < _LONGEST_HEAD:
            self._address.head += data
            if index_comes_last(io.BytesIO(self._address.head)):
                raise DataError(
                    "-: this MP4 or MOV has its index (the moov atom) at the end, and a pipe cannot seek back from "
                    "there. Name the file itself, or move the index: ffmpeg -i IN -c copy -movflags faststart OUT.mp4"
                )
        return data
