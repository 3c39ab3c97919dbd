"""Finds the built-in components by reading their source, so that a config is checked before Paddle loads."""

import ast
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parent
_Definition = ast.ClassDef | ast.FunctionDef


@dataclass(frozen=True)
class Parameters:
    """What a component's constructor takes. A default is None where there is none, or it is not a literal."""

    defaults: dict[str, Any]
    takes_anything: bool = False

    def accepts(self, name: str) -> bool:
        return self.takes_anything or name in self.defaults


@dataclass(frozen=True)
class Entry:
    module: str
    symbol: str

    def parameters(self) -> Parameters:
        return Parameters(_defaults(self.module, self.symbol))


@cache
def built_ins(registry: str) -> dict[str, Entry]:
    """The components whose source carries `@<registry>.register(...)`, by registered name."""
    entries = {}
    for module, source in _sources().items():
        if f"@{registry}.register" in source:
            for symbol, definition in _definitions(module).items():
                entries.update(dict.fromkeys(_registered_names(definition, registry), Entry(module, symbol)))
    return entries


@cache
def _sources() -> dict[str, str]:
    return {
        ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in sorted(_ROOT.glob("*/**/*.py"))
    }


@cache
def _statements(module: str) -> list[ast.stmt]:
    return ast.parse(_sources().get(module, "")).body


def _definitions(module: str) -> dict[str, _Definition]:
    return {node.name: node for node in _statements(module) if isinstance(node, _Definition)}


def _registered_names(definition: _Definition, registry: str) -> list[str]:
    names = []
    for decorator in definition.decorator_list:
        if ast.unparse(decorator).startswith(f"{registry}.register"):
            aliases = [ast.literal_eval(keyword.value) for keyword in getattr(decorator, "keywords", [])]
            names += aliases or [definition.name]
    return names


def _defaults(module: str, symbol: str) -> dict[str, Any]:
    definition = _definitions(module).get(symbol)
    if definition is None:
        return _imported_defaults(module, symbol)
    if isinstance(definition, ast.FunctionDef):
        return _argument_defaults(definition.args)
    inherited: dict[str, Any] = {}
    for base in reversed(definition.bases):
        inherited |= _defaults(module, ast.unparse(base))
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            return (inherited if node.args.kwarg else {}) | _argument_defaults(node.args)
    if any("dataclass" in ast.unparse(decorator) for decorator in definition.decorator_list):
        return inherited | _field_defaults(definition)
    return inherited


def _imported_defaults(module: str, symbol: str) -> dict[str, Any]:
    for node in _statements(module):
        if isinstance(node, ast.ImportFrom) and node.module and any(alias.name == symbol for alias in node.names):
            return _defaults(node.module, symbol)
    return {}


def _argument_defaults(arguments: ast.arguments) -> dict[str, Any]:
    required = [None] * (len(arguments.args) - len(arguments.defaults))
    pairs = zip(
        arguments.args + arguments.kwonlyargs, [*required, *arguments.defaults, *arguments.kw_defaults], strict=True
    )
    return {argument.arg: _literal(default) for argument, default in pairs if argument.arg != "self"}


def _field_defaults(definition: ast.ClassDef) -> dict[str, Any]:
    fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
    return {
        ast.unparse(field.target): _literal(field.value)
        for field in fields
        if not any(mark in ast.unparse(field) for mark in ("ClassVar", "KW_ONLY", "init=False"))
    }


def _literal(node: ast.expr | None) -> Any:
    try:
        return node and ast.literal_eval(node)
    except ValueError:
        return None
