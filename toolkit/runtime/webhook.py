"""Posts JSON lines from a thread of its own, so that a slow or dead receiver never holds up a stream."""

import base64
import json
import logging
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from toolkit.errors import ConfigError
from toolkit.runtime.urls import origin_of

log = logging.getLogger(__name__)

_MOST_WAITING = 1000
_TIMEOUT = 5.0
_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)
_SECONDS_TO_DRAIN = 8.0
_WORTH_REPEATING = (408, 425, 429)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET that has no body, and call that a success."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """Lines arrive in order. Only the URL's host is ever shown, since its path is often the secret."""

    def __init__(self, url: str) -> None:
        self._name, self._headers = origin_of(url), {"Content-Type": "application/json"}
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError(
                "--webhook needs a URL such as https://host/path. Write / ? # in a password as %2F %3F %23."
            )
        login, _, host = parts.netloc.rpartition("@")
        if login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        path, query = (quote(part, safe="%/:=&?~+!$,;'@()*[]") for part in (parts.path, parts.query))
        self._url = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
        self._waiting: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._posted = self._delivered = 0
        self._busy = self._closed = self._failing = False
        threading.Thread(target=self._run, name="webhook", daemon=True).start()

    def post(self, line: Mapping[str, object]) -> None:
        with self._changed:
            if len(self._waiting) == _MOST_WAITING:
                self._waiting.popleft()
            self._waiting.append(json.dumps(line).encode())
            self._posted += 1
            self._changed.notify_all()

    def close(self) -> None:
        """Waits briefly for the lines that are left, for as long as the receiver goes on taking them."""
        with self._changed:
            before = -1
            while self._delivered > before:
                before = self._delivered
                self._changed.wait_for(lambda: not (self._waiting or self._busy), _SECONDS_TO_DRAIN)
            self._closed = True
            self._changed.notify_all()
        if lost := self._posted - self._delivered:
            log.warning("%d of %d lines did not reach the webhook at %s.", lost, self._posted, self._name)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                body, self._busy = self._waiting.popleft(), True
            self._deliver(body)

    def _deliver(self, body: bytes) -> None:
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            if self._closed:
                return
            try:
                request = urllib.request.Request(self._url, body, self._headers)
                urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()
            except HTTPError as error:
                error.close()
                fault = f"status {error.code}"
                if error.code < 500 and error.code not in _WORTH_REPEATING:
                    break
            except (OSError, HTTPException, ValueError) as error:  # Some of their texts quote the URL.
                reason = error.reason if isinstance(error, URLError) else error
                fault = (reason.strerror if isinstance(reason, OSError) else None) or type(reason).__name__
            else:
                self._delivered, self._failing = self._delivered + 1, False
                return
            if not self._failing:
                self._failing = True
                log.warning("The webhook at %s failed (%s). Trying again.", self._name, fault)
        log.warning("A line was not delivered to the webhook at %s (%s).", self._name, fault)
