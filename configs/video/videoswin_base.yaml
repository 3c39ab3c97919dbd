# Video Swin-B.
_base_: videoswin_small.yaml
model_name: videoswin_base

MODEL:
  backbone: {embed_dim: 128, num_heads: [4, 8, 16, 32], drop_path_rate: 0.2}
  head: {in_channels: 1024}

OPTIMIZER: {weight_decay: 0.05}
