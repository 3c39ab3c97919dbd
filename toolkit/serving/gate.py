"""Refuses an upload before its body is stored: a wrong key, too many bytes, a full queue, a stalled sender."""

import asyncio
import re
import secrets
import time
import unicodedata

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolkit.serving.limits import Limits

RETRY_SOON = {"Retry-After": "2"}


class Gate:
    """ASGI middleware. FastAPI's own dependencies run only once the whole body has been read."""

    def __init__(self, app: ASGIApp, limits: Limits, api_key: str | None) -> None:
        self._app, self._limits, self._api_key = app, limits, api_key
        self._most_bytes = limits.upload_mb * 2**20
        self._admitted = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
        elif refusal := self._refusal(Headers(scope=scope)):
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        else:
            self._admitted += 1
            try:
                await self._app(scope, self._metered(receive), send)
            finally:
                self._admitted -= 1

    def _refusal(self, headers: Headers) -> HTTPException | None:
        if fault := self._key_fault(headers):
            return HTTPException(401, fault, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._most_bytes:
            return self._too_large()
        if self._admitted >= self._limits.requests:
            return HTTPException(503, f"The queue of {self._limits.requests} is full. Try again shortly.", RETRY_SOON)
        return None

    def _key_fault(self, headers: Headers) -> str | None:
        if not self._api_key:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).encode("latin-1").strip()
        if secrets.compare_digest(given, self._api_key.encode()):
            return None
        if not given:
            return "This server needs its API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        if odd := re.search(r"[^ -~]", given.decode(errors="replace")):
            character = f"{odd[0]!r} ({unicodedata.name(odd[0], 'unnamed')})"
            cause = "A word processor or another keyboard layout may have put it there."
            return f"The API key is wrong, and has the unusual character {character}. {cause}"
        return "The API key is wrong. Check it against the one that the server was started with."

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"The upload is over the limit of {self._limits.upload_mb:g} MB. Cut or compress it.")

    def _metered(self, receive: Receive) -> Receive:
        """A chunked upload states no length, so the bytes are also counted as they come."""
        deadline, received, complete = time.monotonic() + self._limits.upload_seconds, 0, False

        async def metered() -> Message:
            nonlocal received, complete
            if complete:  # All that can still come is the news that the client has gone.
                return await receive()
            try:
                message = await asyncio.wait_for(receive(), deadline - time.monotonic())
            except asyncio.TimeoutError:
                late = f"The upload did not arrive within {self._limits.upload_seconds:g} seconds."
                raise HTTPException(408, late, {"Connection": "close"}) from None
            received += len(message.get("body", b""))
            complete = not message.get("more_body")
            if received > self._most_bytes:
                raise self._too_large()
            return message

        return metered
