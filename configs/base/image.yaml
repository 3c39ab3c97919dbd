# 224 x 224 from ImageNet-style lists. `--data DIR` replaces the lists with class folders.
DATASET:
  batch_size: 64
  num_workers: 4
  train: {format: ImageDataset, file_path: data/imagenet/train.list}
  valid: {format: ImageDataset, file_path: data/imagenet/val.list}
  test: {format: ImageDataset, file_path: data/imagenet/val.list}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 224, backend: pillow}
      - RandomFlip:
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - CenterCrop: {target_size: 224}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: Momentum
  momentum: 0.9
  weight_decay: {name: L2, value: 1e-4}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 5, warmup_start_lr: 0.01, cosine_base_lr: 0.1}

epochs: 120
keep_checkpoints: 3
