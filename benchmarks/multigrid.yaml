# A small TSM from scratch, so that eighteen trainings fit in half an hour of one core.
_base_: ../configs/quickstart.yaml

MODEL:
  backbone: {width: 32, blocks: [1, 1, 1]}
  head: {in_channels: 128, ls_eps: 0.1}

DATASET: {batch_size: 16, num_workers: 1}

PIPELINE:
  train:
    transform:
      - MultiScaleCrop: {target_size: 64, scales: [1, 0.875], fix_crop: false}
      - Image2Array:
      - Normalization: &centred {mean: [0.45, 0.45, 0.45], std: [0.25, 0.25, 0.25]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 64, fixed_ratio: false}
      - CenterCrop: {target_size: 64}
      - Image2Array:
      - Normalization: *centred
  test: *evaluation

OPTIMIZER:
  learning_rate: {cosine_base_lr: 5e-3}

epochs: 16
epoch_size: 600
