"""The config to run a model under, when the user gives none. Stored `imports:` run only on trust."""

from collections.abc import Iterable
from pathlib import Path

from toolkit.config.imports import run_imports
from toolkit.config.node import Config
from toolkit.config.overrides import apply_overrides
from toolkit.config.resolve import checked, get_config
from toolkit.errors import ConfigError, WeightsError
from toolkit.inference.preprocessing import Preprocessing
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Description, Location
from toolkit.runs.exports import is_export, open_export

_ALWAYS_OPEN = {"imports", "seed", "log_level", "output_dir", "METRIC"}


def model_config(
    weights: Location,
    config: Location | Config | None = None,
    overrides: Iterable[str] | None = None,
    trust_imports: bool = False,
    testing: bool = False,
) -> Config:
    """`config` if there is one, and else what the weights or the export carry. `testing` wants their data too."""
    if config is not None:
        return checked(config, overrides) if isinstance(config, dict) else get_config(config, overrides)
    if is_export(weights):
        return _export_config(Path(weights), overrides, trust_imports, testing)
    description = Description.of_weights(weights)
    if not description.config:
        raise WeightsError(f"{weights} carries no config. Give one with -c.")
    cfg = description.beside(locate(weights).parent).config
    untrusted = None if trust_imports else cfg.pop("imports", None)
    apply_overrides(cfg, overrides)
    if untrusted and "imports" not in cfg:
        raise ConfigError(f"{_asks(weights, untrusted)}; or give your own config with -c.")
    return checked(cfg)


def _export_config(path: Path, overrides: Iterable[str] | None, trusted: bool, testing: bool) -> Config:
    """The graph holds a user's layers, so the stored imports matter only for an op or a dataset of theirs."""
    folder, graph = open_export(path)
    cfg = graph.description(with_data=testing).beside(folder.absolute().parent).config
    stored_imports, known = cfg.pop("imports", None), cfg.keys() | _ALWAYS_OPEN
    apply_overrides(cfg, overrides)
    if unknown := sorted(cfg.keys() - known):
        raise ConfigError(f"{path} is an export, which has no {unknown[0]} to override. Change it and export again.")

    def importing(names: object, where: str) -> Config:
        run_imports(names, where)
        Preprocessing(cfg)
        return checked(Config(cfg, MODEL={})) if testing else cfg

    try:
        return importing(cfg.get("imports"), "imports")
    except ConfigError as error:
        if not stored_imports or "imports" in cfg:
            raise
        if not trusted:
            remedy = "or name your own copy with -o imports=[FILE]."
            raise ConfigError(f"{error}\n{_asks(path, stored_imports)}; {remedy}") from error
    return importing(stored_imports, f"{path}, imports")


def _asks(source: Location, imports: object) -> str:
    return f"{source} asks to run Python code (imports: {imports}). If you trust it, pass --trust_imports"
