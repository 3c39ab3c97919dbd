"""From what a user wrote (a path, a hub name or an https URL) to a file on this machine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from toolkit.errors import WeightsError, nearest
from toolkit.modeling.weights import hub
from toolkit.modeling.weights.hub_files import weights_in
from toolkit.modeling.weights.run_folders import is_run_folder, weights_of_run

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_OWN_SUFFIXES = (".pdparams", ".safetensors")
_FILE_SUFFIX = re.compile(r"\.(pd\w*|safe\w*|pth?|bin|onnx|ckpt|pkl|npz|json|ya?ml)$", re.IGNORECASE)
# The recipes and the docs name these publishers, and must work beside a folder of the same name.
_PUBLISHERS = ("facebook", "google", "microsoft", "timm")


def locate(source: str | os.PathLike[str]) -> Path:
    """A local file wins over a hub name. Whatever was downloaded before needs no network."""
    if name := hub_name(source):
        return hub.weights_of(name)
    text = os.fspath(source).strip()
    if "://" in text:
        from toolkit.modeling.weights.download import from_url  # Its imports would slow every start.

        return from_url(text)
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
