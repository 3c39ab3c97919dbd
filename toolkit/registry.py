"""Names to components, and a config's arguments checked against their constructors."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, TypeVar, get_type_hints, overload

from toolkit.catalog import Parameters, built_ins
from toolkit.errors import ConfigError, suggest

log = logging.getLogger(__name__)
Component = TypeVar("Component", bound=Callable[..., Any])


def place(node: object, key: object, where: str) -> str:
    """`where.key`, led by the file and line that set it when the config knows them."""
    source = node.source_of(key) if hasattr(node, "source_of") else None
    path = f"{where}.{key}" if where else str(key)
    return f"{source}: {path}" if source else path


class Registry:
    """One kind of component. A user's component wins over a built-in of its name, so new built-ins break nobody.

    `ANNOTATIONS`, `BACKBONES`, `DATASETS`, `HEADS`, `LOSSES`, `METRIC`, `OPTIMIZERS`, `PIPELINES`, `RECOGNIZERS`,
    `SCHEDULES` and `TASKS` are the registries. docs/extending.md says what each kind must offer.

    Args:
        variable: The registry's name in this module.
        kind: What messages call one of its components.

    Example:
        >>> @BACKBONES.register()
        ... class SmallNet(paddle.nn.Layer): ...
        >>> BACKBONES.get("SmallNet")
    """

    def __init__(self, variable: str, kind: str) -> None:
        self._variable = variable
        self.kind = kind
        self._own: dict[str, Callable[..., Any]] = {}
        self._users: dict[str, Callable[..., Any]] = {}

    @overload
    def register(self, obj: Component, name: str | None = None) -> Component: ...
    @overload
    def register(self, obj: None = None, name: str | None = None) -> Callable[[Component], Component]: ...
    def register(self, obj: Any = None, name: str | None = None) -> Any:
        """Add a class or function, as a decorator with or without brackets, or by a call.

        Args:
            obj: The component. The keys of its config section are its arguments.
            name: What configs call it. The default is its own name.

        Example:
            >>> LOSSES.register(FocalLoss, name="Focal")
        """
        if obj is None or isinstance(obj, str):
            return lambda component: self.register(component, name or obj)
        name = name or obj.__name__
        table = self._own if _is_built_in(obj) else self._users
        if name in table and table[name].__module__ != obj.__module__:
            log.warning("The %s %s is registered twice; the later one is used.", self.kind, name)
        table[name] = obj
        return obj

    def names(self) -> list[str]:
        return sorted({*self._users, *self._own, *built_ins(self._variable)})

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def is_built_in(self, name: object) -> bool:
        return name in self and name not in self._users

    def get(self, name: str, where: str = "") -> Callable[..., Any]:
        """The class or function that is registered under `name`, or a ConfigError that starts with `where`."""
        if name not in self._users and name not in self._own:
            self._require(name, where)
            import_module(built_ins(self._variable)[name].module)
        return self._users.get(name) or self._own[name]

    def parameters(self, name: str) -> Parameters:
        """What the component takes, without importing it if it is a built-in."""
        if name in self._users or name not in built_ins(self._variable):
            return _parameters(self.get(name))
        return built_ins(self._variable)[name].parameters()

    def name_in(self, cfg: Any, where: str, key: str = "name") -> str:
        """The registered name that a config section gives."""
        if not isinstance(cfg, Mapping) or cfg.get(key) is None:
            raise ConfigError(f"{place(cfg, key, where)} is missing; it names the {self.kind}. {self._offer('')}")
        self._require(cfg[key], place(cfg, key, where))
        return str(cfg[key])

    def build(
        self,
        cfg: Mapping[str, Any],
        where: str = "",
        key: str = "name",
        offered: Mapping[str, Any] | None = None,
        **extra: Any,
    ) -> Any:
        """Construct what `cfg` names. `extra` is always passed, `offered` only to a constructor that names it."""
        name = self.name_in(cfg, where, key)
        component = self.get(name)
        parameters = _parameters(component)
        arguments = {k: v for k, v in (offered or {}).items() if k in parameters.defaults}
        for argument, value in cfg.items():
            if argument == key or argument in extra:
                continue
            at = place(cfg, argument, where)
            if not parameters.accepts(argument):
                raise ConfigError(f"{at} is not an argument of {name}. {suggest(argument, parameters.defaults)}")
            arguments[argument] = _checked(component, argument, value, at)
        arguments |= extra
        if missing := [required for required in _required(component) if required not in arguments]:
            raise ConfigError(f"{place(cfg, key, where)}: {name} needs {', '.join(missing)}.")
        try:
            return component(**arguments)
        except MemoryError as error:
            sizes = ", ".join(f"{k}: {v}" for k, v in cfg.items() if type(v) is int)
            raise ConfigError(f"{where} ({name}) does not fit in memory with {sizes or 'its defaults'}.") from error
        except (ConfigError, ValueError) as error:
            if where and where in str(error):
                raise ConfigError(str(error)) from error
            raise ConfigError(f"{where} ({name}): {error}".strip()) from error

    def _require(self, name: object, where: str) -> None:
        if name not in self:
            raise ConfigError(f"{where}: there is no {self.kind} '{name}'. {self._offer(name)}".removeprefix(": "))

    def _offer(self, name: object) -> str:
        return f"{suggest(name, self.names())} Your own are added through `imports:`."


def _is_built_in(component: Callable[..., Any]) -> bool:
    return component.__module__.startswith("toolkit.")


def _constructors(component: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """The constructor, then each base class's that its `**kwargs` lead to."""
    if not isinstance(component, type):
        yield component
        return
    for owner in component.__mro__:
        if owner is object or owner.__module__.startswith(("paddle.", "typing")):
            return
        if "__init__" in vars(owner):
            yield vars(owner)["__init__"]
            if not inspect.getfullargspec(vars(owner)["__init__"]).varkw:
                return


def _named(constructor: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(constructor).parameters.values()
    return [p for p in parameters if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


@cache
def _parameters(component: Callable[..., Any]) -> Parameters:
    constructors = list(_constructors(component))
    defaults = {p.name: None if p.default is p.empty else p.default for c in reversed(constructors) for p in _named(c)}
    return Parameters(defaults, takes_anything=bool(constructors and inspect.getfullargspec(constructors[-1]).varkw))


def _required(component: Callable[..., Any]) -> list[str]:
    constructor = next(_constructors(component), None)
    return [p.name for p in _named(constructor) if p.default is p.empty] if constructor else []


@cache
def _adapter(component: Callable[..., Any], argument: str) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    constructor = next((c for c in _constructors(component) if argument in inspect.signature(c).parameters), None)
    try:
        annotation = get_type_hints(constructor, include_extras=True).get(argument, Any) if constructor else Any
    except NameError:  # An annotation that only a type checker imports.
        annotation = Any
    # Inside a tuple, because pydantic takes no settings for a bare model or dataclass.
    settings = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(tuple[annotation], config=settings)  # type: ignore[valid-type]


def _checked(component: Callable[..., Any], argument: str, value: Any, at: str) -> Any:
    """`value` as the annotated type. Users' annotations are often loose, so only ours are enforced."""
    from pydantic import ValidationError

    if not _is_built_in(component):
        return value
    try:
        (converted,) = _adapter(component, argument).validate_python((value,))
    except ValidationError as error:
        raise ConfigError(f"{at} is {value!r:.80}. {error.errors()[0]['msg']}.") from error
    # Sections that came through unchanged keep their attribute access and line numbers.
    return value if isinstance(converted, dict | list) and converted == value else converted


ANNOTATIONS = Registry("ANNOTATIONS", "annotation reader")
BACKBONES = Registry("BACKBONES", "backbone")
DATASETS = Registry("DATASETS", "dataset")
DESCRIPTORS = Registry("DESCRIPTORS", "descriptor")
HEADS = Registry("HEADS", "head")
LOSSES = Registry("LOSSES", "loss")
METRIC = Registry("METRIC", "metric")
OPTIMIZERS = Registry("OPTIMIZERS", "optimizer")
PIPELINES = Registry("PIPELINES", "pipeline op")
RECOGNIZERS = Registry("RECOGNIZERS", "recognizer")
SCHEDULES = Registry("SCHEDULES", "learning-rate schedule")
TASKS = Registry("TASKS", "task")
