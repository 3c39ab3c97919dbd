"""From what a user wrote (a path, a hub name or an https URL) to a file on this machine."""

import hashlib
import http.client
import logging
import os
import re
import urllib.request
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from toolkit.errors import WeightsError, nearest
from toolkit.modeling.weights.files import read_arrays
from toolkit.runtime.files import atomic_write, cache_home
from toolkit.runtime.locks import file_lock

log = logging.getLogger(__name__)

HUB_WEIGHTS, HUB_SETTINGS = "model.safetensors", "config.json"

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*")
_OWN_SUFFIXES = (".pdparams", ".safetensors")
_FILE_SUFFIX = re.compile(r"\.(pd\w*|safe\w*|pth?|bin|onnx|ckpt|pkl|npz|json|ya?ml)$", re.IGNORECASE)
# The recipes and the docs name these publishers, and must work beside a folder of the same name.
_PUBLISHERS = ("facebook", "google", "microsoft", "timm")
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?\S+")
_LONGEST_EXPLANATION = 1500
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


def locate(source: str | os.PathLike[str]) -> Path:
    """A local file wins over a hub name. Whatever was downloaded before needs no network."""
    text = os.fspath(source).strip()
    if text.startswith("hf://"):
        return _from_hub(text.removeprefix("hf://"))
    if "://" in text:
        return _from_url(text)
    path = Path(os.path.expanduser(text))
    if os.path.isfile(path):
        return path
    if os.path.isdir(path):
        if (path / HUB_WEIGHTS).is_file():
            return path / HUB_WEIGHTS
        raise WeightsError(
            f"{path} is a folder. Name a .pdparams or .safetensors file.{_offer(_nearest(path / 'best.pdparams'))}"
        )
    meant = _nearest(path)
    missing = f"There is no weight file at {path}.{_offer(meant)}"
    if not isinstance(source, str) or not _HUB_NAME.fullmatch(text) or _FILE_SUFFIX.search(text):
        raise WeightsError(
            f"{missing} Give a .pdparams or .safetensors file, an https URL, or a hub name such as "
            "timm/resnet18.a1_in1k."
        )
    if (meant or os.path.isdir(path.parent)) and str(path.parent) not in _PUBLISHERS and not _cached(text):
        raise WeightsError(f"{missing} If it is a model on the Hugging Face hub, write hf://{text}.")
    return _from_hub(text)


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


def _cached(name: str) -> str | None:
    import huggingface_hub  # Slow to import, and most runs never need it.

    try:
        path = huggingface_hub.try_to_load_from_cache(name, HUB_WEIGHTS)
    except ValueError:  # The hub allows no such name.
        return None
    return path if isinstance(path, str) else None


def _from_hub(name: str) -> Path:
    import huggingface_hub

    try:
        if not (path := _cached(name)):
            log.info("Downloading %s from the Hugging Face hub", name)
            path = huggingface_hub.hf_hub_download(name, HUB_WEIGHTS)
    except Exception as error:  # The hub's errors share no base class, and differ by version and HTTP client.
        raise WeightsError(
            f"'{name}' is not a local file or a model downloaded before, and the Hugging Face hub did not give its "
            f"{HUB_WEIGHTS}. {_explanation(error)} Check the name and the connection, set HF_ENDPOINT to a mirror of "
            "the hub, give a local file, or train from scratch with `pretrained: null`."
        ) from error
    _fetch_settings(name, revision=Path(path).parent.name)
    return Path(path)


@cache
def _fetch_settings(name: str, revision: str) -> None:
    """Put config.json beside the weights. The cache also remembers that a model has none."""
    import huggingface_hub

    try:
        if huggingface_hub.try_to_load_from_cache(name, HUB_SETTINGS, revision=revision) is None:
            huggingface_hub.hf_hub_download(name, HUB_SETTINGS, revision=revision)
    except Exception as error:
        log.warning("The settings of %s cannot be checked without its %s. %s", name, HUB_SETTINGS, _explanation(error))


def _explanation(error: BaseException) -> str:
    """The hub explains itself after its first line, and a failed connection only in the error's cause."""
    text = " ".join(f"{type(each).__name__}: {each}" for each in (error, error.__cause__) if each)
    return _URL_SECRETS.sub("", " ".join(text.split()))[:_LONGEST_EXPLANATION].rstrip(".") + "."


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
