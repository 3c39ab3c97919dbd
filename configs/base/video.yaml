# Eight frames of 224 x 224 from Kinetics-style lists. `--data DIR` replaces the lists with class folders.
DATASET:
  batch_size: 16
  num_workers: 4
  cache: auto
  train: {format: VideoDataset, file_path: data/k400/train.list}
  valid: {format: VideoDataset, file_path: data/k400/val.list}
  test: {format: VideoDataset, file_path: data/k400/val.list}

PIPELINE:
  train:
    decode: {name: VideoDecoder}
    sample: {name: Sampler, num_seg: 8, seg_len: 1, select_left: true}
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - MultiScaleCrop: {target_size: 224}
      - RandomFlip:
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    decode: {name: VideoDecoder}
    sample: {name: Sampler, num_seg: 8, seg_len: 1, select_left: true, valid_mode: true}
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - CenterCrop: {target_size: 224}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: Momentum
  momentum: 0.9
  use_nesterov: true
  weight_decay: {name: L2, value: 1e-4}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 5, warmup_start_lr: 0.001, cosine_base_lr: 0.01}

epochs: 80
keep_checkpoints: 3
