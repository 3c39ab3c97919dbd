# DINOv2-small with its last two blocks fine-tuned. Its features are strong enough for a few images a class.
_base_: ../base/image.yaml
model_name: dinov2_small

MODEL:
  framework: ImageRecognizer
  backbone: {name: DINOv2, pretrained: facebook/dinov2-small, pooling: class_and_mean, frozen_blocks: 10}
  head: {name: ImageHead, num_classes: 1000, in_channels: 768, drop_ratio: 0, std: 0.001}

DATASET: {batch_size: 32}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 224, area_range: [0.35, 1], backend: pillow}
      - RandomFlip:
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 256, fixed_ratio: false, interpolation: bicubic}
      - CenterCrop: {target_size: 224}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  no_weight_decay_name: norm bias gamma
  lr_factors: {backbone: 0.02}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-4, cosine_base_lr: 1e-3}

epochs: 10
