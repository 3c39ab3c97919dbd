# ViT-B/16, fine-tuned from Google's ImageNet weights.
_base_: ../base/image.yaml
model_name: vit_b16

MODEL:
  framework: ImageRecognizer
  backbone: {name: ViT, pretrained: google/vit-base-patch16-224, drop_path_rate: 0.1}
  head: {name: ImageHead, num_classes: 1000, in_channels: 768, drop_ratio: 0, ls_eps: 0.1}

DATASET: {batch_size: 32}

PIPELINE:
  train:
    transform:
      - RandomResizedCrop: {target_size: 224, backend: pillow}
      - RandomFlip:
      - RandAugment:
      - RandomErasing:
      - Image2Array:
      - Normalization: &centred {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 248, fixed_ratio: false, interpolation: bicubic}
      - CenterCrop: {target_size: 224}
      - Image2Array:
      - Normalization: *centred
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  no_weight_decay_name: norm bias cls_token pos_embed
  grad_clip: 1.0
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-6, cosine_base_lr: 5e-5}

epochs: 20
