# Video Swin-S on 32 frames out of 64. The test takes 4 clips x 3 crops.
# The schedule is meant for a start from an image Swin: docs/models.md names the weights for `pretrained`.
_base_: ../base/video.yaml
model_name: videoswin_small

MODEL:
  framework: RecognizerTransformer
  backbone:
    name: SwinTransformer3D
    patch_size: [2, 4, 4]
    window_size: [8, 7, 7]
    embed_dim: 96
    depths: [2, 2, 18, 2]
    num_heads: [3, 6, 12, 24]
    drop_path_rate: 0.1
    patch_norm: true
  head: {name: I3DHead, num_classes: 400, in_channels: 768}
  runtime_cfg:
    test: {num_seg: 32, avg_type: prob}

DATASET: {batch_size: 2}
GRADIENT_ACCUMULATION: {global_batch_size: 64}

PIPELINE:
  train:
    sample: {num_seg: 1, seg_len: 32, frame_interval: 2, select_left: false}
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - MultiScaleCrop: {target_size: 224}
      - RandomFlip:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], tensor_shape: [1, 1, 1, 3]}
      - Image2Array: {data_format: cthw}
  valid:
    sample: {num_seg: 1, seg_len: 32, frame_interval: 2, select_left: false}
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - CenterCrop: {target_size: 224}
      - Normalization: *imagenet
      - Image2Array: {data_format: cthw}
  test:
    sample: {num_seg: 4, seg_len: 32, frame_interval: 2, select_left: false}
    transform:
      - Scale: {short_size: 224, fixed_ratio: false}
      - UniformCrop: {target_size: 224}
      - Normalization: *imagenet
      - Image2Array: {data_format: cthw}

OPTIMIZER:
  name: AdamW
  weight_decay: 0.02
  no_weight_decay_name: norm relative_position_bias_table
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 3, warmup_start_lr: 1e-5, cosine_base_lr: 1e-4}

epochs: 30
