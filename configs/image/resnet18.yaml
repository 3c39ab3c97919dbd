# An ImageNet ResNet-18 with its last stage fine-tuned: a few minutes on a laptop's CPU for some hundred images.
_base_: ../base/image.yaml
model_name: resnet18

MODEL:
  framework: ImageRecognizer
  backbone: {name: ResNet, depth: 18, pretrained: timm/resnet18.a1_in1k, frozen_stages: 3}
  head: {name: ImageHead, num_classes: 1000, in_channels: 512, drop_ratio: 0.2, ls_eps: 0.1}

DATASET: {batch_size: 16}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 224, area_range: [0.3, 1], backend: pillow}
      - RandomFlip:
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  # Larger than in training, whose crops magnify the objects (Touvron et al., 2019).
  valid: &evaluation
    transform:
      - Scale: {short_size: 288, fixed_ratio: false}
      - CenterCrop: {target_size: 288}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  lr_factors: {backbone: 0.1}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 2e-4, cosine_base_lr: 2e-3}

epochs: 8
