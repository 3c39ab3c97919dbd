"""The config that a weight file or an export carries. It may come from a stranger."""

from collections.abc import Iterable
from typing import Any

from toolkit.config.node import Config
from toolkit.config.overrides import apply_overrides
from toolkit.config.resolve import drop_copies, resolve
from toolkit.errors import ConfigError, WeightsError


def stored_config(
    values: Any, source: object, overrides: Iterable[str] | None = None, trust_imports: bool = False
) -> Config:
    if not isinstance(values, dict):
        raise WeightsError(f"{source} carries no config. Give one with -c.")
    cfg = Config(values)
    drop_copies(cfg)
    untrusted = None if trust_imports else cfg.pop("imports", None)
    apply_overrides(cfg, overrides)
    if untrusted and "imports" not in cfg:
        raise ConfigError(
            f"{source} asks to run Python code (imports: {untrusted}). "
            "If you trust it, pass --trust_imports; or give your own config with -c."
        )
    return resolve(cfg)
