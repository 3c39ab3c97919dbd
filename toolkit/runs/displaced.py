"""The export of a run that a new one has displaced. It stays in service, under a note that says whose it is."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from toolkit.runtime.files import atomic_write

NOTE = "EARLIER_MODEL.json"
_PATTERNS = ("reelkit_*.json", "model.json", "model.pdiparams", "model.onnx", "moments/model.*", "components_*/**/*.py")


def leave_in_service(export: Path, aside: Path) -> None:
    """Its run, now in `aside`, gets a copy. An export that has the note belongs to a still earlier run."""
    if (export / NOTE).exists() or not any(export.glob(_PATTERNS[0])):
        return
    for file in _files(export):
        (copy := aside / export.name / file.relative_to(export)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
    run = aside.relative_to(export.parent).as_posix()
    note = f"This export is of the model in ../{run}, not of the newest one. --export replaces it."
    with atomic_write(export / NOTE, "w") as written:
        json.dump({"version": 1, "run": run, "note": note}, written, indent=2)


def earlier_run_of(export: Path) -> Path | None:
    """Where its own run is now, if the run that it lies in is a later one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        run = json.loads((export / NOTE).read_bytes())["run"]
        if re.fullmatch(r"previous/\d+", run) and (export.parent / "previous").is_dir():
            return export.parent / str(run)
    return None


def retire(export: Path, new: list[str]) -> None:
    """Once the `new` files are in, no graph of the earlier model may stay beside them."""
    if (export / NOTE).exists():
        for file in set(_files(export)) - {export / name for name in new}:
            file.unlink()
        (export / NOTE).unlink()


def _files(export: Path) -> list[Path]:
    return [file for pattern in _PATTERNS for file in export.glob(pattern)]
