# What `reelkit --data DIR` starts from for images when it cannot download: a small ResNet.
_base_: ../base/image.yaml
model_name: small_resnet

MODEL:
  framework: ImageRecognizer
  backbone: {name: ResNet, depth: 18, width: 32, blocks: [1, 1, 1]}
  head: {name: ImageHead, num_classes: 1000, in_channels: 128, drop_ratio: 0.1, ls_eps: 0.05}

DATASET: {batch_size: 16}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 96, area_range: [0.4, 1], backend: pillow}
      - Image2Array:
      - Normalization: &centred {mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 104, fixed_ratio: false}
      - CenterCrop: {target_size: 96}
      - Image2Array:
      - Normalization: *centred
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 0.5, warmup_start_lr: 2e-4, cosine_base_lr: 2e-3}
epochs: 30
