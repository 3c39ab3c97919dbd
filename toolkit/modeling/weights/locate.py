"""From what a user wrote (a path, a hub name or an https URL) to a file on this machine."""

import hashlib
import http.client
import logging
import os
import re
import urllib.request
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from toolkit.errors import WeightsError, nearest
from toolkit.modeling.weights.files import read_arrays
from toolkit.runtime.files import atomic_write, cache_home
from toolkit.runtime.locks import file_lock

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*")
_HUB_FILE = "model.safetensors"
_FILE_SUFFIXES = (".pdparams", ".safetensors", ".pdopt", ".pth", ".pt", ".bin", ".onnx")
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


def locate(source: str | os.PathLike[str]) -> Path:
    """A local file wins over a hub name. Whatever was downloaded before needs no network."""
    text = os.fspath(source).strip()
    if "://" in text:
        return _from_url(text)
    path = Path(os.path.expanduser(text))
    if os.path.isfile(path):
        return path
    if os.path.isdir(path):
        if (path / _HUB_FILE).is_file():
            return path / _HUB_FILE
        raise WeightsError(
            f"{path} is a folder. Name a .pdparams or .safetensors file.{_neighbour(path, 'best.pdparams')}"
        )
    if isinstance(source, str) and _HUB_NAME.fullmatch(text) and not text.endswith(_FILE_SUFFIXES):
        return _from_hub(text)
    raise WeightsError(
        f"There is no weight file at {path}.{_neighbour(path.parent, path.name)} "
        "Give a .pdparams or .safetensors file, an https URL, or a hub name such as timm/resnet18.a1_in1k."
    )


def _neighbour(folder: Path, name: str) -> str:
    names = (
        [file.name for file in folder.glob("*") if file.suffix in _FILE_SUFFIXES[:2]] if os.path.isdir(folder) else []
    )
    return f" Did you mean {folder / match}?" if (match := nearest(name, names)) else ""


def _from_hub(name: str) -> Path:
    import huggingface_hub  # Slow to import, and most runs never need it.

    try:
        cached = huggingface_hub.try_to_load_from_cache(name, _HUB_FILE)
        if isinstance(cached, str):
            return Path(cached)
        log.info("Downloading %s from the Hugging Face hub", name)
        return Path(huggingface_hub.hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # The hub's errors share no base class, and differ by version and HTTP client.
        cause = str(error).strip().partition("\n")[0][:200]
        raise WeightsError(
            f"'{name}' is not a local file or a model downloaded before, and the Hugging Face hub did not give its "
            f"{_HUB_FILE} ({type(error).__name__}: {cause}). Check the name and the connection, give a local file, "
            "or train from scratch with `pretrained: null`."
        ) from error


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
                    _download(url, target, name)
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


def _download(url: str, target: Path, name: str) -> None:
    opener = urllib.request.build_opener(_NoDowngrade)
    with opener.open(url, timeout=_TIMEOUT_SECONDS) as response, atomic_write(target) as file:
        total = int(response.headers.get("Content-Length") or 0)
        with tqdm(total=total or None, desc=name, unit="B", unit_scale=True) as bar:
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                bar.update(len(chunk))
        if file.tell() < total:
            raise WeightsError(f"the connection closed after {file.tell():,} of {total:,} bytes")
        file.flush()
        try:
            read_arrays(file.name)  # A login page must not stay in the cache under the weights' name.
        except WeightsError as error:
            raise WeightsError(str(error).replace(file.name, "the answer")) from error
