"""Files from the Hugging Face hub. A name is `OWNER/NAME` or `OWNER/NAME@REVISION`.

huggingface_hub is imported late, because that is slow and most runs never need it.
"""

import logging
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from toolkit.errors import WeightsError
from toolkit.modeling.weights.hub_files import HUB_SETTINGS, SHARD_INDEX, WEIGHT_FILES, shard_names
from toolkit.runtime.log import printable

log = logging.getLogger(__name__)

_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?\S+")
_LONGEST_EXPLANATION = 1500


def cached_weights(name: str) -> Path | None:
    return next(filter(None, (_cached(name, file) for file in WEIGHT_FILES)), None)


def revision_of(path: Path) -> str:
    """The commit of a file in the hub's cache."""
    return path.parent.name


def weights_of(name: str) -> Path:
    """The model's weights, with the shards and the config.json of the same revision beside them."""
    if not (path := cached_weights(name)):
        log.info("Downloading %s from the Hugging Face hub", name)
        path = fetch(name, *WEIGHT_FILES)
        _tell_licence(name, revision_of(path))
    for shard in shard_names(path) if path.name == SHARD_INDEX else ():
        fetch(name, shard, revision=revision_of(path))
    _fetch_settings(name, revision_of(path))
    return path


def fetch(name: str, *files: str, revision: str | None = None) -> Path:
    """The first of `files` that the model has. One that was downloaded before needs no network."""
    if path := next(filter(None, (_cached(name, file, revision) for file in files)), None):
        return path
    errors = []
    for file in files:
        try:
            return _download(name, file, revision)
        except Exception as error:  # The hub's errors share no base class, and differ by version and HTTP client.
            errors.append(error)
    raise WeightsError(
        f"'{name}' is not a local file or a model downloaded before, and the Hugging Face hub did not give its "
        f"{' or '.join(files)}. {_explanation(errors[0])} Check the name and the connection, set HF_ENDPOINT to a "
        "mirror of the hub, give a local file, or train from scratch with `pretrained: null`."
    ) from errors[0]


def _address(name: str, revision: str | None) -> tuple[str, str]:
    repository, _, named = name.partition("@")
    return repository, revision or named or "main"


def _lookup(name: str, file: str, revision: str | None) -> object:
    """A path, None if the cache knows nothing of the file, or a mark that the model has no such file."""
    import huggingface_hub

    repository, revision = _address(name, revision)
    with suppress(ValueError):  # The hub allows no such name.
        return huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
    return None


def _cached(name: str, file: str, revision: str | None = None) -> Path | None:
    return Path(path) if isinstance(path := _lookup(name, file, revision), str) else None


def _download(name: str, file: str, revision: str | None) -> Path:
    import huggingface_hub

    repository, revision = _address(name, revision)
    return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))


@cache
def _fetch_settings(name: str, revision: str) -> None:
    try:
        if _lookup(name, HUB_SETTINGS, revision) is None:
            _download(name, HUB_SETTINGS, revision)
    except Exception as error:
        log.warning("The settings of %s cannot be checked without its %s. %s", name, HUB_SETTINGS, _explanation(error))


def _tell_licence(name: str, revision: str) -> None:
    import huggingface_hub

    card = {}
    with suppress(Exception):  # A model need have no card, and a card need not be well formed.
        card = huggingface_hub.metadata_load(_download(name, "README.md", revision)) or {}
    stated = card.get("license_name") or card.get("license")
    licence = printable(", ".join(map(str, stated)) if isinstance(stated, list) else str(stated))[:200]
    if not stated:
        log.warning("No licence was found for %s (revision %s). Read its page before you use it.", name, revision)
    elif re.search(r"\bnc\b|non-?commercial", licence, re.IGNORECASE):
        log.warning("%s (revision %s) has the licence %s, which forbids commercial use.", name, revision, licence)
    else:
        log.info("%s (revision %s) has the licence %s.", name, revision, licence)


def _explanation(error: BaseException) -> str:
    """The hub explains itself after its first line, and a failed connection only in the error's cause."""
    text = " ".join(f"{type(each).__name__}: {each}" for each in (error, error.__cause__) if each)
    return _URL_SECRETS.sub("", " ".join(text.split()))[:_LONGEST_EXPLANATION].rstrip(".") + "."
