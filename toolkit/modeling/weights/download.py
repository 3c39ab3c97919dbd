"""Weights from an https URL, which enter the cache only when they are whole."""

import hashlib
import http.client
import logging
import re
import time
import urllib.error
import urllib.request
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import read_arrays
from toolkit.runtime.files import atomic_write, cache_home
from toolkit.runtime.locks import file_lock

log = logging.getLogger(__name__)

_PAUSES_BEFORE_RETRIES = (0.5, 2.0)
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


def from_url(url: str) -> Path:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise WeightsError(f"{url} is not a valid URL ({error}). Check its spelling.") from error
    # A signed link keeps its secret in the query, and messages end up in logs.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if not _is_secure(url):
        raise WeightsError(f"{shown}: weights are downloaded only over https. Use an https URL or a local file.")
    name = re.sub(r"[^\w.-]", "_", PurePosixPath(parts.path).name)[-100:]
    target = cache_home() / "weights" / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}-{name}"
    try:
        if not target.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            with file_lock(f"{target}.lock"):  # The ranks of a job all ask at once.
                if not target.is_file():
                    _download_patiently(url, target, name)
    except (OSError, ValueError, http.client.HTTPException, WeightsError) as error:
        raise WeightsError(
            f"{shown} could not be downloaded: {str(error).rstrip('.')}. "
            "Check the address and the connection, or give a local file."
        ) from error
    return target


def _is_secure(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost"))


class _NoDowngrade(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        if not _is_secure(newurl) or (req.type == "https" and urlsplit(newurl).scheme != "https"):
            raise OSError("it redirects to an address without https")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _download_patiently(url: str, target: Path, name: str) -> None:
    for pause in _PAUSES_BEFORE_RETRIES:
        try:
            return _download(url, target, name)
        except (OSError, http.client.HTTPException) as error:
            if not _may_pass(error):
                raise
            log.warning("The download of %s failed (%s), and is tried again.", name, error)
            time.sleep(pause)
    _download(url, target, name)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code in (408, 429) or error.code >= 500
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    return isinstance(cause, ConnectionError | TimeoutError | http.client.HTTPException)


def _download(url: str, target: Path, name: str) -> None:
    opener = urllib.request.build_opener(_NoDowngrade)
    with opener.open(url, timeout=_TIMEOUT_SECONDS) as response, atomic_write(target) as file:
        total = int(response.headers.get("Content-Length") or 0)
        with tqdm(total=total or None, desc=name, unit="B", unit_scale=True) as bar:
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                bar.update(len(chunk))
        if file.tell() < total:
            raise http.client.HTTPException(f"the connection closed after {file.tell():,} of {total:,} bytes")
        file.flush()
        try:
            read_arrays(file.name)  # A login page must not stay in the cache under the weights' name.
        except WeightsError as error:
            raise WeightsError(str(error).replace(file.name, "the answer")) from error
