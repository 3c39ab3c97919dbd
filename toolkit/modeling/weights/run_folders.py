"""The weights that a run's folder stands for."""

from contextlib import suppress
from pathlib import Path

from toolkit.config.read import CONFIG, read_config
from toolkit.errors import WeightsError
from toolkit.modeling.weights.files import read_metadata
from toolkit.runtime.log import say_once

_BEST = "_best.pdparams"


def is_run_folder(folder: Path) -> bool:
    """An export stays one if somebody has put a config beside its files."""
    return (folder / CONFIG).is_file() and not any(folder.glob("reelkit_*.json"))


def weights_of_run(folder: Path) -> Path:
    """Its best weights. Until a new training there has finished, those of the run that it has displaced."""
    own = _best_in(folder)
    if own and _is_finished(own):
        return own
    for earlier in sorted(folder.glob(f"previous/[0-9]*/{CONFIG}"), reverse=True):
        if (best := _best_in(earlier.parent)) and _is_finished(best):
            other = f" To use the unfinished one, name {own}." if own else ""
            say_once(
                f"The latest training in {folder} has not finished, so the model before it is used: {best}.{other}"
            )
            return best
    if own:
        say_once(f"The training in {folder} has not finished. Its best weights so far are used.")
        return own
    raise WeightsError(f"{folder} is a folder with no *{_BEST}. Finish its training, or name a .pdparams file in it.")


def _best_in(folder: Path) -> Path | None:
    found = sorted(folder.glob(f"*{_BEST}"))
    if len(found) > 1 and (folder / CONFIG).is_file():
        name = f"{read_config(folder / CONFIG).get('model_name')}{_BEST}"
        found = [file for file in found if file.name == name] or found
    if len(found) > 1:
        raise WeightsError(f"{folder} is a folder of several models. Name one, such as {found[0]}.")
    return found[0] if found else None


def _is_finished(weights: Path) -> bool:
    """Weights that have no provenance cannot tell, and loading reports damaged ones."""
    with suppress(WeightsError):
        provenance = (read_metadata(weights) or {}).get("provenance")
        return not isinstance(provenance, dict) or "scores" in provenance
    return True
