# What `reelkit --data DIR` starts from for images: a self-supervised and a supervised network, frozen.
_base_: ../base/image.yaml
model_name: two_networks

MODEL:
  framework: RecognizerTwoStream
  backbone: {name: DINOv2, pretrained: facebook/dinov2-small, pooling: class_and_mean, frozen_blocks: 11}
  second_backbone: {name: ResNet, depth: 50, pretrained: timm/resnet50.a1_in1k, frozen_stages: 3}
  head: {name: ImageHead, num_classes: 1000, in_channels: 2816, drop_ratio: 0}

DATASET: {batch_size: 8}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 224, area_range: [0.5, 1], backend: pillow}
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 224, fixed_ratio: false, interpolation: bicubic}
      - CenterCrop: {target_size: 224}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

LINEAR_FIT: {mirror: true}

# For fine-tuning afterwards, with `-w` and `-o LINEAR_FIT=null`.
OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-6, cosine_base_lr: 1e-5}
epochs: 5
