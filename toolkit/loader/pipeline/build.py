"""Build a Pipeline from one split of a config's PIPELINE section."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from toolkit.errors import ConfigError
from toolkit.loader.pipeline.op import Op
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.loader.pipeline.user_op import ResultsOp, UserOp
from toolkit.registry import PIPELINES

_SAMPLING_STEPS = ("decode", "sample", "decode_sampler")
_MOST_VIEWS = 1000


def build_pipeline(cfg: Mapping[str, Any], where: str = "PIPELINE") -> Pipeline:
    """Each key of `cfg` is a step: one op as `{name: Op, ...}`, or a list of `{Op: arguments}`."""
    steps = _in_order(cfg)
    last_sampling = max((place for place, step in enumerate(steps) if step in _SAMPLING_STEPS[1:]), default=-1)
    ops = [
        _build_op(op_cfg, op_where, before_sampling=place <= last_sampling or step == "decode")
        for place, step in enumerate(steps)
        for op_cfg, op_where in _op_configs(cfg[step], f"{where}.{step}")
    ]
    return Pipeline(_with_user_runs_joined(ops), where)


def evaluation_views(split: Mapping[str, Any]) -> tuple[int, int] | None:
    """The temporal and spatial view counts that SlowFast's configs give in a DATASET split."""
    temporal, spatial = split.get("num_ensemble_views"), split.get("num_spatial_crops")
    if (temporal or 1) * (spatial or 1) > _MOST_VIEWS:
        raise ConfigError(f"DATASET: num_ensemble_views x num_spatial_crops is over the limit of {_MOST_VIEWS} views.")
    return None if temporal is None and spatial is None else (temporal or 1, spatial or 1)


def evaluation_rng(seed: int | None) -> np.random.Generator:
    """The same draws for every evaluated sample, so that a clip's score depends on the clip alone."""
    return np.random.default_rng(seed or 0)


def _in_order(cfg: Mapping[str, Any]) -> list[str]:
    """The steps as written, unless inheriting or overriding has put decoding or sampling too late."""
    steps = sorted((step for step in cfg if cfg[step] is not None), key=lambda step: step != "decode")
    if "transform" in steps and any(step in _SAMPLING_STEPS for step in steps[steps.index("transform") :]):
        steps.sort(key=lambda step: step == "transform")
    return steps


def _op_configs(step: Any, where: str) -> Iterator[tuple[Mapping[str, Any], str]]:
    if isinstance(step, Mapping):
        yield step, where
    elif isinstance(step, list | tuple):
        for place, entry in enumerate(step):
            yield _listed_op(entry, f"{where}.{place}"), f"{where}.{place}"
    else:
        raise ConfigError(f"{where} is {step!r}; write one op as `name: Op` with its arguments, or a list of ops.")


def _listed_op(entry: Any, where: str) -> Mapping[str, Any]:
    if isinstance(entry, str):
        return {"name": entry}
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((name, arguments),) = entry.items()
        if arguments is None or isinstance(arguments, Mapping):
            return {**(arguments or {}), "name": name}
    raise ConfigError(f"{where} is {entry!r}; write `- Op:` with its arguments indented under the op's name.")


def _build_op(cfg: Mapping[str, Any], where: str, before_sampling: bool) -> Op:
    op = PIPELINES.build(cfg, where=where)
    if isinstance(op, Op):
        return op
    if type(op).__module__.startswith("toolkit.loader."):
        raise ConfigError(f"{where}: {cfg['name']} works on whole batches; move it to the MIX section.")
    if not isinstance(op, ResultsOp):
        raise ConfigError(f"{where}: {cfg['name']} cannot be called. Give it a `__call__(self, results)` method.")
    return UserOp([(cfg["name"], op)], before_sampling)


def _with_user_runs_joined(ops: list[Op]) -> list[Op]:
    """Users' ops in a row pass `results` straight on, so one may expect whatever the one before it made."""
    joined: list[Op] = []
    for op in ops:
        last = joined[-1] if joined else None
        if isinstance(op, UserOp) and isinstance(last, UserOp) and op.before_sampling == last.before_sampling:
            last.functions += op.functions
        else:
            joined.append(op)
    return joined
