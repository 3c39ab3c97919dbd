"""The largest value of each key that costs memory or time, so that a slip of the finger is refused at once."""

from contextlib import suppress

from toolkit.config.node import Config
from toolkit.errors import ConfigError
from toolkit.registry import place

_KEYS_BY_LIMIT = {
    16: "scale",
    100: "mlp_ratio time_mlp_ratio epoch_factor fusion_conv_channel_ratio",
    256: "depth depths blocks stage_blocks patch_size window_size fusion_kernel_sz spatial_strides "
    "pool_size_ratio alpha beta pooler_depth time_depth tubelet_size",
    1024: "groups num_groups group_width width_per_group num_heads in_chans input_channel_num inplanes "
    "base_channel base_channels vertex_nums num_person "
    "num_workers valid_num_workers test_num_workers num_ensemble_views num_spatial_crops",
    16_384: "width height size embed_dim hidden_dim class_expand img_size crop_size short_size target_size "
    "embedding_size lstm_size feature_dims frames num_frames num_seg seglen scenes moments",
    1_000_000: "epochs num_classes class_num in_channels batch_size valid_batch_size test_batch_size "
    "global_batch_size num_iters_preciseBN EVAL_FREQ",
    100_000_000: "samples epoch_size",
}
LIMITS = {key: limit for limit, keys in _KEYS_BY_LIMIT.items() for key in keys.split()}


def refuse_absurd_numbers(node: Config, where: str) -> None:
    for key, value in node.items():
        if key in LIMITS and _largest(value) > LIMITS[key]:
            raise ConfigError(f"{place(node, key, where)} is {value!r:.80}, and the limit is {LIMITS[key]:,}.")


def _largest(value: object) -> float:
    if isinstance(value, list | tuple):
        return max(map(_largest, value), default=0)
    with suppress(ValueError):
        return float(str(value))  # A quoted number is accepted as a number later.
    return 0
