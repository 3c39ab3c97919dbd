"""Where nodes leave notes for each other: a shared folder, a Redis hash or a range of etcd's keys."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from toolkit.errors import ConfigError
from toolkit.runtime.files import atomic_write

PASSWORD = "REELKIT_RENDEZVOUS_PASSWORD"
_PORTS = {"redis": 6379, "etcd": 2379}
_SERVER_URL = re.compile(
    r"(?P<scheme>redis|etcd)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.-]+)(?::(?P<port>\d{1,5}))?(?:/(?P<job>[\w./-]*))?",
    re.DOTALL,
)
_TIMEOUT = 5


class Board(Protocol):
    """Each method raises an OSError if the board cannot be reached."""

    def read(self) -> dict[str, bytes]: ...

    def write(self, name: str, note: bytes) -> None: ...

    def erase(self, name: str) -> None: ...


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    job: str
    user: str
    password: str = field(repr=False)

    def __str__(self) -> str:
        """The URL without the password."""
        return f"{self.scheme}://{self.user}{'@' * bool(self.user)}{self.host}:{self.port}/{self.job}".rstrip("/")


def server_of(url: str) -> Server | None:
    """None for a folder."""
    if url.startswith("file://") and url != "file://":
        return None
    if not (parts := _SERVER_URL.fullmatch(url)) or int(parts["port"] or 0) > 65535:
        raise ConfigError("--rendezvous takes file:///FOLDER, redis://HOST:PORT/JOB or etcd://HOST:PORT/JOB.")
    scheme, job = parts["scheme"], (parts["job"] or "").strip("/")
    password = unquote(parts["password"] or "") or os.environ.get(PASSWORD, "")
    if parts["user"] and not password:  # Some Redis clients read that word as the password, so it is never shown.
        raise ConfigError(f"--rendezvous has a user's name but no password. Set {PASSWORD}, or write USER:PASSWORD@.")
    return Server(scheme, parts["host"], int(parts["port"] or _PORTS[scheme]), job, parts["user"] or "", password)


def open_board(url: str) -> Board:
    if server := server_of(url):
        return _Redis(server) if server.scheme == "redis" else _Etcd(server)
    return _Folder(Path(unquote(url.removeprefix("file://"))).expanduser())


class _Folder:
    _PREFIX = "reelkit-node-"

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, bytes]:
        notes = {}
        for path in self._path.glob(f"{self._PREFIX}*"):
            with suppress(FileNotFoundError):
                notes[path.name.removeprefix(self._PREFIX)] = path.read_bytes()
        return notes

    def write(self, name: str, note: bytes) -> None:
        with atomic_write(self._path / f"{self._PREFIX}{name}", durable=False) as file:
            file.write(note)

    def erase(self, name: str) -> None:
        (self._path / f"{self._PREFIX}{name}").unlink(missing_ok=True)


class _Redis:
    def __init__(self, server: Server) -> None:
        try:
            import redis
        except ImportError:
            raise ConfigError("--rendezvous redis:// needs a client. Install it with: pip install redis") from None
        first, _, rest = server.job.partition("/")
        database, job = (int(first), rest) if first.isdecimal() else (0, server.job)
        login = {"username": unquote(server.user), "password": server.password}
        self._client: Any = redis.Redis.from_url(
            f"redis://{server.host}:{server.port}/{database}", socket_timeout=_TIMEOUT, **login
        )
        self._key, self._error = f"reelkit:{job}", redis.RedisError

    def read(self) -> dict[str, bytes]:
        with _as_os_error(self._error):
            return {name.decode(errors="replace"): note for name, note in self._client.hgetall(self._key).items()}

    def write(self, name: str, note: bytes) -> None:
        with _as_os_error(self._error):
            self._client.hset(self._key, name, note)

    def erase(self, name: str) -> None:
        with _as_os_error(self._error):
            self._client.hdel(self._key, name)


class _Etcd:
    """Through the JSON gateway of etcd 3.4 and later. Paddle's own client dates from 2020, and takes no password."""

    def __init__(self, server: Server) -> None:
        self._server, self._prefix, self._token = server, f"/reelkit/{server.job}:", ""

    def read(self) -> dict[str, bytes]:
        found = self._kv("range", key=self._prefix.encode(), range_end=self._prefix.encode() + b"\xff").get("kvs", [])
        notes = {b64decode(each["key"]).decode(errors="replace"): b64decode(each.get("value", "")) for each in found}
        return {key.removeprefix(self._prefix): note for key, note in notes.items()}

    def write(self, name: str, note: bytes) -> None:
        self._kv("put", key=f"{self._prefix}{name}".encode(), value=note)

    def erase(self, name: str) -> None:
        self._kv("deleterange", key=f"{self._prefix}{name}".encode())

    def _kv(self, action: str, **fields: bytes) -> dict[str, Any]:
        if self._server.password and not self._token:
            login = {"name": unquote(self._server.user) or "root", "password": self._server.password}
            self._token = self._post("auth/authenticate", login)["token"]
        return self._post(f"kv/{action}", {name: b64encode(value).decode() for name, value in fields.items()})

    def _post(self, path: str, body: dict[str, str]) -> dict[str, Any]:
        headers = {"Authorization": self._token} if self._token else {}
        connection = HTTPConnection(self._server.host, self._server.port, timeout=_TIMEOUT)
        with closing(connection), _as_os_error(HTTPException, ValueError):
            connection.request("POST", f"/v3/{path}", json.dumps(body), headers)
            answer = json.load(response := connection.getresponse())
        if response.status != 200:
            self._token = ""  # It may have expired.
            raise OSError(answer.get("message") or response.reason)
        return dict(answer)


@contextmanager
def _as_os_error(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise OSError(str(error)) from None
