"""From what a user wrote (a path, a hub name or an https URL) to a file on this machine."""

import hashlib
import http.client
import logging
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from toolkit.errors import WeightsError, nearest
from toolkit.modeling.weights import hub
from toolkit.modeling.weights.files import read_arrays
from toolkit.modeling.weights.hub_files import weights_in
from toolkit.modeling.weights.run_folders import is_run_folder, weights_of_run
from toolkit.runtime.files import atomic_write, cache_home
from toolkit.runtime.locks import file_lock

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_OWN_SUFFIXES = (".pdparams", ".safetensors")
_FILE_SUFFIX = re.compile(r"\.(pd\w*|safe\w*|pth?|bin|onnx|ckpt|pkl|npz|json|ya?ml)$", re.IGNORECASE)
# The recipes and the docs name these publishers, and must work beside a folder of the same name.
_PUBLISHERS = ("facebook", "google", "microsoft", "timm")
_PAUSES_BEFORE_RETRIES = (0.5, 2.0)
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


def locate(source: str | os.PathLike[str]) -> Path:
    """A local file wins over a hub name. Whatever was downloaded before needs no network."""
    if name := hub_name(source):
        return hub.weights_of(name)
    text = os.fspath(source).strip()
    if "://" in text:
        return _from_url(text)
    path = Path(os.path.expanduser(text))
    if os.path.isfile(path):
        return path
    if os.path.isdir(path):
        if weights := weights_in(path):
            return weights
        if is_run_folder(path):
            return weights_of_run(path)
        raise WeightsError(
            f"{path} is a folder. Name a .pdparams or .safetensors file.{_offer(_nearest(path / 'best.pdparams'))}"
        )
    remedy = "Give a .pdparams or .safetensors file, an https URL, or a hub name such as timm/resnet18.a1_in1k."
    if _spells_hub_name(source):
        remedy = f"If it is a model on the Hugging Face hub, write hf://{text}."
    raise WeightsError(f"There is no weight file at {path}.{_offer(_nearest(path))} {remedy}")


def hub_name(source: str | os.PathLike[str]) -> str | None:
    """The model that `source` names on the hub, unless it is a path, or more likely a mistyped one."""
    text = os.fspath(source).strip()
    if text.startswith("hf://"):
        return text.removeprefix("hf://")
    if not _spells_hub_name(source) or os.path.exists(path := Path(text)):
        return None
    owner = text.partition("/")[0]
    mistyped = (_nearest(path) or os.path.isdir(owner)) and owner not in _PUBLISHERS
    return None if mistyped and not hub.cached_weights(text) else text


def hub_revisions(sources: Iterable[object]) -> dict[str, str]:
    """The commit of each of `sources` that has been downloaded from the hub."""
    names = filter(None, (hub_name(source) for source in sources if isinstance(source, str)))
    return {name.partition("@")[0]: hub.revision_of(path) for name in names if (path := hub.cached_weights(name))}


def _spells_hub_name(source: str | os.PathLike[str]) -> bool:
    return (
        isinstance(source, str) and bool(_HUB_NAME.fullmatch(text := source.strip())) and not _FILE_SUFFIX.search(text)
    )


def _nearest(path: Path) -> Path | None:
    """The folder or weight file that `path` most likely misspells, in any of its parts."""
    if os.path.exists(path):
        return path
    folder = _nearest(path.parent) if path.parent != path else None
    names = (
        [each.name for each in folder.glob("*") if each.suffix in _OWN_SUFFIXES or os.path.isdir(each)]
        if folder
        else []
    )
    return folder / match if folder and (match := nearest(path.name, names)) else None


def _offer(path: Path | None) -> str:
    return f" Did you mean {path}?" if path else ""


def _from_url(url: str) -> Path:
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
