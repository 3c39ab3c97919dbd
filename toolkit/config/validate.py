"""Refuses an unknown key, argument or name, and a value of the wrong kind, with its line and the remedy."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from toolkit.config.data_keys import SPLITS
from toolkit.config.limits import refuse_absurd_numbers
from toolkit.config.node import Config, section_at
from toolkit.config.schema import ConfigKeys
from toolkit.errors import ConfigError, nearest, suggest
from toolkit.registry import (
    BACKBONES,
    DATASETS,
    HEADS,
    LOSSES,
    METRIC,
    OPTIMIZERS,
    PIPELINES,
    RECOGNIZERS,
    SCHEDULES,
    Registry,
    place,
)

_MODEL_PARTS = {"backbone": BACKBONES, "second_backbone": BACKBONES, "head": HEADS, "loss_cfg": LOSSES}
_OPTIMIZER_KEYS = ("learning_rate", "weight_decay", "grad_clip", "no_weight_decay_name", "lr_factors")


@dataclass(frozen=True)
class _Place:
    """A mapping in the config, and the keys that it may hold."""

    where: str
    node: Config
    keys: Collection[str]
    role: str = "a known key"
    takes_anything: bool = False
    limited: bool = False
    """Pipeline ops have limits of their own, and a user's component may mean anything by a key."""


def validate(cfg: Config, split_keys: Collection[str]) -> None:
    """Check `cfg`, and fill in its defaults. Splits may also hold `split_keys`."""
    sections = list(_sections(cfg, ConfigKeys, ""))
    places = sections + list(_components(cfg, split_keys))
    for spot in places:
        for key in spot.node:
            if key not in spot.keys and not spot.takes_anything:
                raise ConfigError(
                    f"{place(spot.node, key, spot.where)} is not {spot.role}. {_remedy(key, spot, places)}"
                )
        if spot.limited:
            refuse_absurd_numbers(spot.node, spot.where)
    try:
        _fill(cfg, ConfigKeys.model_validate(cfg))
    except ValidationError as error:
        raise ConfigError(_describe(cfg, error)) from error


def _sections(node: Config, schema: type[BaseModel], where: str) -> Iterator[_Place]:
    yield _Place(where, node, schema.model_fields, limited=True)
    for key, field in schema.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if type(kind) is type(BaseModel) and isinstance(child := node.get(key) or Config(), Config):
                yield from _sections(child, kind, f"{where}.{key}".lstrip("."))


def _components(cfg: Config, split_keys: Collection[str]) -> Iterator[_Place]:
    if model := section_at(cfg, "MODEL"):
        yield _component(RECOGNIZERS, model, "MODEL", key="framework")
        yield from _model_parts(model, "MODEL")
    for split in SPLITS:
        if source := section_at(cfg, "DATASET", split):
            yield _component(DATASETS, source, f"DATASET.{split}", key="format", also=split_keys)
        yield from _pipeline_ops(section_at(cfg, "PIPELINE", split), f"PIPELINE.{split}")
    if optimizer := section_at(cfg, "OPTIMIZER"):
        yield _component(OPTIMIZERS, optimizer, "OPTIMIZER", also=_OPTIMIZER_KEYS)
    if schedule := section_at(cfg, "OPTIMIZER", "learning_rate"):
        yield _component(SCHEDULES, schedule, "OPTIMIZER.learning_rate", also=["iter_step"])
    for section, registry in (("MIX", PIPELINES), ("METRIC", METRIC)):
        if node := section_at(cfg, section):
            yield _component(registry, node, section)


def _component(registry: Registry, node: Config, where: str, key: str = "name", also: Collection[str] = ()) -> _Place:
    if key not in node and (typo := nearest(key, node)) and node[typo] in registry:
        raise ConfigError(f"{place(node, typo, where)} is not a known key. Did you mean '{key}'?")
    name = registry.name_in(node, where, key)
    parameters = registry.parameters(name)
    keys, limited = {key, *parameters.defaults, *also}, registry is not PIPELINES and registry.is_built_in(name)
    return _Place(where, node, keys, f"an argument of {name}", parameters.takes_anything, limited)


def _model_parts(node: Any, where: str) -> Iterator[_Place]:
    children = node.items() if isinstance(node, Config) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        if key in _MODEL_PARTS and child is not None:
            if not isinstance(child, Config):
                raise ConfigError(
                    f"{place(node, key, where)} must be a section with a name, such as {{name: {child}}}."
                )
            yield _component(_MODEL_PARTS[key], child, f"{where}.{key}")
        elif isinstance(child, Config) and "name" in child and ".loss." in where:
            yield _component(LOSSES, child, f"{where}.{key}", also=["model_name_pairs"])
        yield from _model_parts(child, f"{where}.{key}")


def _pipeline_ops(stages: Config, where: str) -> Iterator[_Place]:
    for stage, step in stages.items():
        if isinstance(step, Config) and stage != "transform":
            yield _component(PIPELINES, step, f"{where}.{stage}")
        for position, op in enumerate(step if isinstance(step, list) and stage in ("sample", "transform") else ()):
            if isinstance(op, str):
                op = step[position] = Config({op: None})
            yield _transform_op(op, f"{where}.{stage}.{position}", stages.source_of(stage))


def _transform_op(step: Any, where: str, source: str | None) -> _Place:
    name, arguments = next(iter(step.items())) if isinstance(step, Config) and step else (None, None)
    if name is None or len(step) > 1 or not isinstance(arguments, Config | None):
        at = f"{step.source_of(name) or source}: " if name and source else ""
        raise ConfigError(
            f"{at}{where} must be one op with its arguments indented under it: `- Scale: {{short_size: 256}}`."
        )
    if name not in PIPELINES:
        PIPELINES.get(name, place(step, name, where))
    parameters = PIPELINES.parameters(name)
    role = f"an argument of {name}"
    return _Place(f"{where}.{name}", arguments or Config(), parameters.defaults, role, parameters.takes_anything)


def _remedy(key: str, spot: _Place, places: list[_Place]) -> str:
    homes = [other.where or "the top level" for other in places if key in other.keys]
    if not homes:
        return suggest(key, spot.keys)
    remedy = f"It belongs in {' or '.join(homes[:3])}; move it there."
    return f"{remedy} {suggest(key, spot.keys)}" if nearest(key, spot.keys) else remedy


def _fill(node: Config, checked: BaseModel) -> None:
    for key, value in checked:
        if isinstance(value, BaseModel):
            _fill(node.setdefault(key, Config()), value)
        elif value is None:
            node.pop(key, None)
        elif not isinstance(node.get(key), Config):
            node[key] = value


def _describe(cfg: Config, error: ValidationError) -> str:
    fault = error.errors()[0]
    node, (key, *deeper), where = cfg, fault["loc"] or ("config",), ""
    while deeper and isinstance(node.get(str(key)), Config):
        node, where, (key, *deeper) = node[str(key)], f"{where}.{key}".lstrip("."), deeper
    if fault["type"] == "missing":
        return f"{place(node, key, where)} is missing."
    reason = "Input should be a section of keys" if fault["type"] == "model_type" else fault["msg"]
    return f"{place(node, key, where)} is {node.get(str(key))!r:.80}. {reason.removeprefix('Value error, ')}."
