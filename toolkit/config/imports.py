"""Runs the files that `imports:` names, which register a user's components."""

import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from toolkit.errors import ConfigError, ReelkitError
from toolkit.runtime.signals import reclaim_sigterm


def run_imports(names: object, where: str) -> list[str]:
    """Import each file or module once, and return the names under which they are found from any folder."""
    return [_run_import(str(name), where) for name in (names if isinstance(names, list) else [names]) if name]


def moved_to(name: str, folders: Iterable[Path]) -> str:
    """`name`, or if that file is gone, its namesake in the first of `folders` that has one."""
    if not name.endswith(".py") or (os.path.isfile(name) and os.path.dirname(name)):
        return name
    namesakes = (folder / PureWindowsPath(name).name for folder in folders)
    return next((str(file.resolve()) for file in namesakes if os.path.isfile(file)), name)


def _run_import(name: str, where: str) -> str:
    is_file = name.endswith(".py")
    if is_file and not os.path.isfile(name):
        raise ConfigError(f"{where}: {name} is neither beside the config nor in the working folder.")
    importlib.import_module("toolkit.runtime.device")  # The user's code may be the first to import Paddle, which warns.
    try:
        if is_file:
            return _import_file(Path(name).resolve())
        importlib.import_module(name)
    except ReelkitError:
        raise
    except Exception as error:
        raise ConfigError(f"{where}: importing {name}{_line_in(error, name)} failed with {error!r}.") from error
    finally:
        reclaim_sigterm()
    return name


def _import_file(path: Path) -> str:
    module_name = f"reelkit_import_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if module_name not in sys.modules and spec and spec.loader:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # The file may import its neighbours.
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    return str(path)


def _line_in(error: BaseException, name: str) -> str:
    line, trace = getattr(error, "lineno", None), error.__traceback__
    while trace:
        if Path(trace.tb_frame.f_code.co_filename).name == Path(name).name:
            line = trace.tb_lineno
        trace = trace.tb_next
    return f", line {line}," if line else ""
