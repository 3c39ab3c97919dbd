"""How `backend: pyav` samples a short video. Every stored config states it, because weights depend on it."""

from toolkit.config.data_keys import SPLITS
from toolkit.config.node import Config, copied, section_at
from toolkit.registry import PIPELINES

_KEY = "short_videos"
AS_PADDLEVIDEO = "repeat_last"
WHEN_NOT_STORED = "spread"
"""What Reelkit did before it had the key."""


def state_sampling(cfg: Config, default: str) -> None:
    for decoder in _decoders(cfg).values():
        decoder.setdefault(_KEY, default)


def sampling_as_in(cfg: Config, trained: Config) -> Config:
    """A copy that samples as the config `trained` did, except where its own file or an override says how."""
    cfg = copied(cfg)
    stored = {split: decoder[_KEY] for split, decoder in _decoders(trained).items()}
    for split, decoder in _decoders(cfg).items():
        if stored and not decoder.source_of(_KEY) and decoder.get(_KEY) != WHEN_NOT_STORED:
            decoder[_KEY] = stored.get(split) or next(iter(stored.values()))
    return cfg


def uses_pyav(cfg: Config) -> bool:
    return bool(_decoders(cfg))


def _decoders(cfg: Config) -> dict[str, Config]:
    steps = {split: section_at(cfg, "PIPELINE", split, "decode") for split in SPLITS}
    return {
        split: step
        for split, step in steps.items()
        if (step.get("name"), step.get("backend")) == ("VideoDecoder", "pyav") and PIPELINES.is_built_in("VideoDecoder")
    }
