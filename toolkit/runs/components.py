"""A user's own Python files: copied into an export, and found again after a model has moved."""

import shutil
from collections.abc import Mapping, Sequence
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from toolkit.config.imports import moved_to
from toolkit.errors import WeightsError
from toolkit.runtime.files import sha256_of


def carry(imports: Sequence[str], export: Path, folder: str) -> tuple[list[str], dict[str, str]]:
    """Copy the files, and the neighbours that they import, into `export/folder`. Installed modules stay names.

    Returns `imports` as paths within the export, and the checksum of each copy.
    """
    homes = list(dict.fromkeys(Path(name).parent for name in imports if name.endswith(".py")))
    places = {home: Path(folder, str(number) if number else "") for number, home in enumerate(homes)}
    carried, checksums = [], {}
    for name in imports:
        if not name.endswith(".py"):
            carried.append(name)
            continue
        home = Path(name).parent
        for file in _with_neighbours(Path(name)):
            (copy := export / places[home] / file.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            checksums[copy.relative_to(export).as_posix()] = sha256_of(copy)
        carried.append((places[home] / Path(name).name).as_posix())
    return carried, checksums


def carried_in(export: Path, imports: object, checksums: Mapping[str, str]) -> list[str]:
    """The paths to run, once every file that the export carries has proved unchanged."""
    for name, digest in checksums.items():
        if not (file := export / name).is_file() or sha256_of(file) != digest:
            raise WeightsError(
                f"{file} is missing, or is not the file that was exported. Copy the export again, or name your own "
                "copy with -o imports=[FILE]."
            )
    names = map(str, imports if isinstance(imports, list) else [imports])
    return [str(export / name) if name in checksums else near(export, name)[0] for name in names]


def near(folder: Path, imports: object) -> list[str]:
    """Files that are gone are sought in the model's `folder`, in its run and its project, and in the working folder."""
    run = (folder := folder.absolute()).parent if folder.name == "export" else folder
    project = [run.parents[1]] if run.parent.name == "output" else []
    places = [folder, run, *project, Path(), *sorted(run.glob("export/components_*"))]
    return [moved_to(str(name), places) for name in (imports if isinstance(imports, list) else [imports])]


def _with_neighbours(file: Path) -> list[Path]:
    finder = _Finder(path=[str(file.parent)], excludes=["toolkit"])
    finder.run_script(str(file))
    sources = (vars(module)["__file__"] for module in finder.modules.values())
    return [Path(source) for source in sources if source and source.endswith(".py")]


class _Finder(ModuleFinder):
    def find_module(self, name: str, path: str | None, parent: Any = None) -> Any:
        try:
            return super().find_module(name, path, parent)
        except AttributeError as error:  # Its failure on a folder that has the module's name and no __init__.py.
            raise ImportError(name) from error
