"""How `backend: pyav` samples a short video. Every stored config states it, because weights depend on it."""

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied, section_at
from toolkit.registry import PIPELINES

_DECODER, _KEY = "VideoDecoder", "short_videos"
_AS_PADDLEVIDEO = "repeat_last"
WHEN_NOT_STORED = "spread"
"""What Reelkit did before it had the key."""
_OLD_RUN = "a run of Reelkit 0.1.0"
_UNCHOSEN = ((None, _AS_PADDLEVIDEO), (_OLD_RUN, WHEN_NOT_STORED))
# A run writes every default into its config.yaml, and PaddleVideo's configs have none of these keys.
_WRITTEN_BY_A_RUN = ("max_nonfinite_steps", "compile_test", "tensorboard")


def state_sampling(cfg: Config, default: str) -> None:
    for _, decoder in _decoders(cfg):
        decoder.setdefault(_KEY, default)


def default_sampling(cfg: Config) -> None:
    """PaddleVideo's, except in a run's config.yaml, which lacks the key only if that run came before it."""
    if all(map(cfg.source_of, _WRITTEN_BY_A_RUN)):
        for _, decoder in _decoders(cfg):
            if _KEY not in decoder:
                decoder.set_from(_OLD_RUN, _KEY, WHEN_NOT_STORED)
    state_sampling(cfg, _AS_PADDLEVIDEO)


def sampling_as_in(cfg: Config, trained: Config) -> Config:
    """A copy that samples as the config `trained` did, except where its own file or an override says how."""
    cfg = copied(cfg)
    stored = {split: decoder[_KEY] for split, decoder in _decoders(trained)}
    for split, decoder in _decoders(cfg):
        if stored and (decoder.source_of(_KEY), decoder.get(_KEY)) in _UNCHOSEN:
            decoder[_KEY] = stored.get(split) or next(iter(stored.values()))
    return cfg


def uses_pyav(cfg: Config) -> bool:
    return bool(_decoders(cfg))


def _decoders(cfg: Config) -> list[tuple[str, Config]]:
    """Each pyav decoder's arguments, with its split. It may be a step of any name, or one op of a list."""
    found = []
    for split in SPLITS:
        for step in section_at(cfg, "PIPELINE", split).values():
            if isinstance(step, list):
                found += [(split, section_at(op, _DECODER)) for op in step]
            elif section_at(step).get("name") == _DECODER:
                found.append((split, step))
    return [(split, op) for split, op in found if op.get("backend") == "pyav" and PIPELINES.is_built_in(_DECODER)]
